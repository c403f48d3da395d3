"""Reading files that Copilot may replace or delete during the read."""

import sqlite3
from contextlib import closing

import psutil
import pytest

from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import open_shared
from avatar_bridge.copilot import logs, todos

LINE = b'{"type":"session.idle","data":{}}\n'


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "événements.jsonl").write_bytes(LINE * (2 * logs.CHUNK_BYTES // len(LINE)))
    return path


def test_open_file_can_be_renamed_and_deleted(log):
    with open_shared(log) as file:
        log.rename(log.with_name("renamed")).unlink()
        assert file.readline() == LINE
    with pytest.raises(FileNotFoundError):
        open_shared(log)


def test_log_can_be_replaced_between_batches_on_windows(log, monkeypatch):
    monkeypatch.setattr(logs, "_OPEN_FILE_BLOCKS_RENAME", True)
    assert [byte_count for _, byte_count in logs.read_batches(log)][-1] == log.stat().st_size
    next(batches := logs.read_batches(log))
    assert psutil.WINDOWS or str(log) not in [file.path for file in psutil.Process().open_files()]
    (replacement := log.with_name("replacement")).write_bytes(LINE)
    replacement.replace(log)
    with pytest.raises(FileError, match="was replaced"):
        next(batches)


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
@pytest.mark.parametrize("max_copied_bytes", [0, 2**20])
def test_todos_are_read_from_a_copy_or_in_place(tmp_path, monkeypatch, journal_mode, max_copied_bytes):
    monkeypatch.setattr(todos, "_MAX_COPIED_DATABASE_BYTES", max_copied_bytes)
    (tmp_path / "session.db").touch()
    assert todos.read_todos(tmp_path) == []
    with closing(sqlite3.connect(tmp_path / "session.db")) as connection:
        connection.executescript(
            f"PRAGMA journal_mode = {journal_mode}; CREATE TABLE todos AS SELECT 'Test it' AS title"
        )
    assert [todo["title"] for todo in todos.read_todos(tmp_path)] == ["Test it"]
