"""Real bash and git have the effects that the unit tests of `find_tree_changes` expect."""

import os
import shutil
import subprocess

import pytest

from tests.support.git_commands import GIT_EFFECT_CASES

pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("git"), reason="needs bash and git")


def run_bash(script, directory):
    environment = {"PATH": os.environ["PATH"], "HOME": str(directory), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["bash", "-c", script], cwd=directory, env=environment, stdin=subprocess.DEVNULL, check=True)


@pytest.fixture(scope="module")
def template_repository(tmp_path_factory):
    """A repository with a modified and an untracked file, both in its root and in a subdirectory."""
    directory = tmp_path_factory.mktemp("template")
    run_bash(
        "git init -qb main --template= && git config user.name A && git config user.email a@example.com"
        " && git config maintenance.auto false"  # a background process would change files during the copy
        " && mkdir sub && touch Makefile sub/a && git add . && git commit -qm First && git branch topic"
        " && git update-ref refs/remotes/origin/1.x HEAD && echo work | tee Makefile sub/a new.txt sub/new.txt",
        directory,
    )
    return directory


@pytest.mark.parametrize(("command_line", "expected_effects"), GIT_EFFECT_CASES)
def test_git_removes_all_changes_exactly_when_expected(command_line, expected_effects, template_repository, tmp_path):
    if command_line.startswith("timeout") and not shutil.which("timeout"):
        pytest.skip("macOS has no timeout")
    repository = shutil.copytree(template_repository, tmp_path / "repository")
    run_bash(f"{command_line} || true" if command_line == "git stash -p" else command_line, repository)
    are_edits_reverted = not any((repository / name).read_text() for name in ["Makefile", "sub/a"])
    are_untracked_files_removed = not any((repository / name).exists() for name in ["new.txt", "sub/new.txt"])
    assert (are_edits_reverted or are_untracked_files_removed) == bool(expected_effects)
