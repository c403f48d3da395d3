"""Detecting git commands that stash or discard a work tree's changes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from avatar_bridge.shell.git import TreeChange, find_tree_changes
from tests.support.git_commands import DISCARD_COMMANDS, GIT_EFFECT_CASES, STASH_COMMANDS


def get_whole_tree_effects(command_line):
    return [
        change.effect for change in find_tree_changes(command_line) if change.is_whole_tree or change.directory is None
    ]


@pytest.mark.parametrize(("command_line", "expected"), GIT_EFFECT_CASES)
def test_whole_tree_stash_and_discard_are_detected(command_line, expected):
    assert get_whole_tree_effects(command_line) == expected


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("cd a && cd b && git -C c stash -m 'x y' >log", [("stash", 'git stash -m "x y"', "a/b/c", True)]),
        ("git restore .", [("discard", "git restore .", None, False)]),
        ("cd C:\\a; & 'C:\\Git\\git.exe' clean -fd | Out-Null", [("discard", "git clean -fd", "C:\\a", False)]),
        ("cd $TMP && git reset --hard; git stash apply", [("unstash", "git stash apply", None, True)]),
        ("git --work-tree=/b reset --hard", []),
        ("GIT_DIR=/b/.git git stash", []),
        ("git reset --hard --help", []),
        ("if ($dirty) { git stash }", []),
        ("$output=git stash", [("stash", "git stash", None, True)]),
    ],
)
def test_change_has_effect_command_directory_and_scope(command_line, expected):
    assert list(find_tree_changes(command_line)) == [TreeChange(*change) for change in expected]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("git stash && pytest; git stash pop", ["stash", "unstash"]),
        ("git stash; try { dotnet test } finally {git stash pop}", ["stash", "unstash"]),
        ("true || git stash branch new", ["unstash"]),
        ("git stash && git reset --hard origin/main && git stash pop", ["stash", "unstash"]),
        ("git stash && git clean -fd", ["stash", "discard"]),
        ("git stash -u && git clean -fd", ["stash"]),
        ("git stash; git stash pop; git reset --hard", ["stash", "unstash", "discard"]),
    ],
)
def test_changes_are_yielded_in_order(command_line, expected):
    assert get_whole_tree_effects(command_line) == expected


@given(
    st.sampled_from(STASH_COMMANDS + DISCARD_COMMANDS),
    st.sampled_from(["{}", "ls\n{}", "# it's\n{}", "cat <<E\n'\nE\n{}", "(\n{}\n)", "if a; then b; fi; {}"]),
    st.sampled_from(["cat <<E\n{}\nE", "@'\n{}\n'@", "a || (\n{}\n)", "while a; do\n{}\ndone", "f() {{\n{}\n}}"]),
)
def test_command_is_detected_only_if_it_certainly_runs(command_line, certain_template, uncertain_template):
    assert list(find_tree_changes(certain_template.format(command_line))) == list(find_tree_changes(command_line)) != []
    assert list(find_tree_changes(certain_template.format(uncertain_template.format(command_line)))) == []
