"""Commands and file operations whose behaviour differs on Windows."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from avatar_bridge.common.files import write_atomically
from avatar_bridge.copilot.todos import read_todos
from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_permission_request,
    make_run,
    make_run_completed,
    make_session_start,
)
from tests.support.environment import COMMAND, TIMEOUT_SECONDS, wait_until
from tests.support.fake_extension import FakeExtension


@pytest.fixture
def log_content(environment):
    """Provide the log of one finished run, whose member has a non-ASCII name."""
    environment.edit_team("| Aouda |", "| Zoë 寿司 |")
    return encode_recent_events(
        make_session_start(environment.project),
        *make_run("a", "Zoë 寿司", "Draw the 🐙 façade"),
        make_run_completed("a"),
        seconds_ago=60,
    )


def test_legacy_code_page_replaces_only_unencodable_characters(environment, log_content):
    log = environment.write_log(log_content)
    for command in (["history"], ["team"], ["cards", log]):
        assert "Zoë ??" in environment.run_command(*command).stdout
    assert environment.run_json("history")["agents"][0]["displayName"] == "Zoë 寿司"
    assert "Zoë 寿司" in environment.run_command("history", "--csv", encoding="utf-8").stdout
    report = environment.run_command("report", encoding="utf-8").stdout
    assert "Zoë 寿司" in report and "Draw the 🐙 façade" in report
    FakeExtension(
        environment,
        encode_recent_events(
            make_session_start(environment.project), *make_run("b", "Zoë 寿司"), make_permission_request("b", "r", "ls")
        ),
        "live",
    )
    assert environment.run_command("status").stdout == "Zoë ?? (mon café) needs you; 2 at work\n"


def test_indexer_process_reads_old_logs_for_the_page(environment, log_content):
    environment.write_log(log_content + encode_recent_events(make_event("session.shutdown"), seconds_ago=60))
    os.utime(environment.copilot_home / "session-state/session/events.jsonl", (1e9, 1e9))  # too old to be followed
    viewer = environment.connect_client()
    assert viewer.send_request("history")["history"]["agents"] == []
    wait_until(lambda: viewer.send_request("history")["historyIsCurrent"])
    [agent] = viewer.send_request("history")["history"]["agents"]
    assert (agent["displayName"], agent["project"]) == ("Zoë 寿司", str(environment.project))


def test_closed_output_pipe_prints_no_error(environment, log_content):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*COMMAND, "cards", environment.write_log(log_content)], env=environment.env, **pipes
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(TIMEOUT_SECONDS)) == (b"", 1)


def test_start_failure_is_reported_in_utf8(environment):
    environment.data_directory.mkdir()
    (environment.data_directory / "run").touch()
    assert "Zoë Müller" in environment.run_command("start", status=1, encoding="utf-8").stderr


def test_todos_are_read_through_a_unc_path(environment):
    with closing(sqlite3.connect(environment.home / "session.db")) as db:
        db.execute("CREATE TABLE todos AS SELECT 'Dive' AS title")
    assert [todo["title"] for todo in read_todos(Path(rf"\\?\{environment.home}")) or ()] == ["Dive"]


def test_file_is_replaced_after_its_reader_closes_it(environment, monkeypatch):
    (path := environment.home / "file").write_bytes(b"old")
    with path.open("rb") as reader:
        monkeypatch.setattr(time, "sleep", lambda _: reader.close())
        write_atomically(path, b"new")
    assert path.read_bytes() == b"new"


def test_replacing_a_file_that_stays_open_raises(environment):
    (path := environment.home / "file").write_bytes(b"old")
    with path.open("rb"), pytest.raises(PermissionError):
        write_atomically(path, b"new")
    assert not list(environment.home.glob("*.tmp"))
