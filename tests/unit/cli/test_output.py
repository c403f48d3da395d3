"""Tables and the progress line, in a pipe and in a terminal."""

import io

import pytest

from avatar_bridge.cli.output import print_table
from avatar_bridge.cli.progress import ProgressLine

TITLES = ("SESSION", "TASK")
ROWS = [("0123456789abcdef", "[red]Fix[/red] :smile: the pressure formula"), (None, "寿司" * 20)]


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TERM", "xterm")
    return FakeTerminal()


def test_piped_table_is_not_truncated(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    print_table(TITLES, ROWS)
    assert capsys.readouterr().out.splitlines() == [
        "SESSION           TASK",
        "0123456789abcdef  [red]Fix[/red] :smile: the pressure formula",
        "-                 " + "寿司" * 20,
    ]


def test_table_fits_the_terminal_without_truncating_ids(terminal, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal)
    print_table(TITLES, ROWS, untruncated_columns=["SESSION"])
    assert terminal.getvalue().splitlines()[1:] == ["0123456789abcdef  [red]Fix[/r…", "-                 寿司寿司寿…"]


def test_progress_line_is_shown_as_plain_text_and_then_erased(terminal, monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr("avatar_bridge.cli.progress._DELAY_SECONDS", 0)
    monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: False)
    with ProgressLine("[b]Reading :smile:") as progress_line:
        progress_line.show_progress(0.5)
    assert "[b]Reading :smile::  50%" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[2K")  # the control sequence that erases a line


def test_progress_line_is_not_shown_in_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr("avatar_bridge.cli.progress._DELAY_SECONDS", 0)
    with ProgressLine("Reading") as progress_line:
        progress_line.show_progress(0.5)
    assert capsys.readouterr() == ("", "")
