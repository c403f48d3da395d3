"""Parsing command lines into simple commands."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from avatar_bridge.shell.commands import UNKNOWN_DIRECTORY, parse_commands, strip_leading_cd


def parse_words(command_line):
    return (command.words for command in parse_commands(command_line))


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("", []),
        ("a 1 && b || c; d | e\nf & g", [["a", "1"], ["b"], ["c"], ["d"], ["e"], ["f"], ["g"]]),
        ("a \\\n b `\r\n c\r\nd", [["a", "b", "c"], ["d"]]),
        ("# Let's go\na b#c # it's; d\ne", [["a", "b#c"], ["e"]]),
        ("<# it's\n a #> b", [["b"]]),
        ("a ';' \"&&\" \\; '' 'it'\\''s' \"x\\\"; y\"", [["a", ";", "&&", ";", "", "it's", 'x"; y']]),
        ("a $'it\\'s; b'; c", [["a", "$'it\\'s; b'"], ["c"]]),
        ("cat <<'EOF' > x && a\nit's\n EOF\nEOF\nb", [["cat"], ["a"], ["b"]]),
        ("cat <<-A <<\\B\nx\n\tA\ny\nB\nb", [["cat"], ["b"]]),
        ("a '<<X' <<< y\nb $((1 << 2))\nc", [["a", "<<X"], ["b", "$((1 << 2))"], ["c"]]),
        ('a "$(cat <<E\n5" :)\nE\n)"; b', [["cat"], ["a", '"$(cat <<E\n5" :)\nE\n)"'], ["b"]]),
        ("$x = @'\nit's; a\n'@\nb", [["@'\nit's; a\n'@"], ["b"]]),
        ("a >x 2>&1 b 2> $null <y &>z *>&1", [["a", "b"]]),
        ("X=1 Y='a b' sudo -u me env -u Z Q=1 nice -n 5 timeout -k 1 30 nohup time -p command a", [["a"]]),
        ("command -v git; env", [["command", "-v", "git"], ["env"]]),
        ("bash -euo pipefail -c 'a; b' && pwsh -NoProfile -Command \"c 1\"", [["a"], ["b"], ["c", "1"]]),
        ("bash run.sh -c a", [["bash", "run.sh", "-c", "a"]]),
        ("if a; then b; elif c; then d; else e; fi; f", [[name] for name in "abcdef"]),
        ("for x in 1 2; do a; done; (b); { c; }", [["a"], ["b"], ["c"]]),
        ("a stash@{0} {x,y} ${z:-1 2} {}", [["a", "stash@{0}", "{x,y}", "${z:-1 2}", "{}"]]),
        ('cd "C:\\a b\\"; & C:\\x\\y.exe src\\a.py .\\', [["cd", "C:\\a b\\"], ["C:\\x\\y.exe", "src\\a.py", ".\\"]]),
        ('a "x/\\$id \\` \\| \\\\"', [["a", "x/$id ` \\| \\"]]),
        ("a pages/\\[id\\] pages\\[id]", [["a", "pages/[id]", "pages\\[id]"]]),
        ("cleanup() { a; }; b", [["a"], ["b"]]),
        ("$files=Get-ChildItem -Recurse; $n=1", [["Get-ChildItem", "-Recurse"]]),
        ("if ($x) { 'exit' } else { $y = 'cd' }", [["$x"], ["'exit'"], ["'cd'"]]),
        ("& 'a b'; 'c d' e", [["a b"], ["c d", "e"]]),
        ("a\nb 'never closed; c", [["a"], ["b"]]),
    ],
)
def test_commands_are_split_into_words(command_line, expected):
    assert list(parse_words(command_line)) == expected


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("a && b && c", "abc"),
        ("a && b; c", "ac"),
        ("a && b;\n", "ab"),
        ("a || b | c && d", "ad"),
        ("a && b || c", "a"),
        ("a &&\n b | c", "abc"),
        ("a & b", "b"),
        ("(a && b) | c", "ac"),
        ("a || { b; c; }; d", "ad"),
        ("if a; then b; elif c; then d; fi; e", "ae"),
        ("case $x in y) a;; z) b;; esac; c", "c"),
        ("function name\n{\n a\n}\nb", "b"),
        ("if($?){a}else{ b }; c", "c"),
        ("a || exit 0; b", "a"),
        ("a || exit 1; b", "ab"),
        ("(a || exit 1; b); c", "ac"),
        ("! a", ""),
        ("a && b && for x in 1; do c; done", "ab"),
        ("if (-not (a)) { b } elseif (c) { d }", "a"),
        ("if ($x -and (a) -or $(b) -eq (c)) { d }; e -Id (f)", "fe"),
        ("list=(a b); $x=(c); $y = (d)", "cd"),
    ],
)
def test_command_is_certain_only_if_success_implies_that_it_ran(command_line, expected):
    names = [command.words[0] for command in parse_commands(command_line) if command.is_certain]
    assert "".join(name for name in names if len(name) == 1) == expected


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("true", None),
        ("cd a && cd ../b", "a/../b"),
        ("cd a; cd /b", "/b"),
        ("cd a; Set-Location -Path 'C:\\b c'", "C:\\b c"),
        ("cd /d D:\\b", "D:\\b"),
        ("(cd a); bash -c 'cd b'", None),
        ("cd a; pushd b; popd", "a"),
        ('cd "$(git rev-parse --show-toplevel)"', None),
        ("cd $TMP; cd a", UNKNOWN_DIRECTORY),
        ("test -d a && cd a", UNKNOWN_DIRECTORY),
    ],
)
def test_directory_follows_cd_commands(command_line, expected):
    assert list(parse_commands(f"{command_line}; ls"))[-1].directory == expected


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("cd /a/b && npm  test 'x' # y", "npm  test 'x' # y"),
        (" cd 'a && b'; cd c\n\n  ls | wc", "ls | wc"),
        ('Set-Location -Path "C:\\a b\\"; dotnet test', "dotnet test"),
        ("cd /d C:\\a\\ && dir", "dir"),
        ("pushd a\\ b >/dev/null && \\\n (make)", "(make)"),
        ('cd "$(dirname "$x")" && ls && cd ..', "ls && cd .."),
        ("cd a && cd b", "cd b"),
        *(
            (command_line, command_line)
            for command_line in ["cd x", "cd x;\n", "cd x || exit", "cdk deploy && ls", " ls; cd x", "cd 'x; y"]
        ),
    ],
)
def test_leading_cd_is_stripped(command_line, expected):
    assert strip_leading_cd(command_line) == expected


SYNTAX_FRAGMENTS = [
    *" \n;&|(){}<>'\"\\`#$@=!2",
    "<<",
    "$(",
    "@'\n",
    "cd ",
    "a",
    "if ",
    "then ",
    "fi",
    "do ",
    "sh -c ",
    "env ",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(SYNTAX_FRAGMENTS), max_size=20).map("".join))
def test_arbitrary_text_parses_without_error(command_line):
    assert all(parse_words(command_line))
    assert command_line.endswith(strip_leading_cd(command_line))


@given(
    st.lists(st.lists(st.text("a '\";&|#<>()$\n{}"), max_size=3), min_size=1, max_size=4),
    st.sampled_from([" && ", ";", "||", "\n", " # it's\n", " <<E\n'\nE\n", " 2>&1 | "]),
)
def test_quoted_words_round_trip(arguments, separator):
    expected = [["run", *words] for words in arguments]
    assert list(parse_words(separator.join(map(shlex.join, expected)))) == expected


@pytest.mark.parametrize("fragment", ["(", "( ", "$(", '"$(', "{ ", "then ", "cmd /c ", "env ", "cd a;", "<<a "])
def test_nesting_depth_is_limited(fragment):
    assert next(parse_words("a; " + fragment * 1200)) == ["a"]
    assert all(parse_words(fragment * 1200))
