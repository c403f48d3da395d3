"""A store of the released format 1, and the logs that it was made from."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from avatar_bridge.storage.migrations import MIGRATIONS
from tests.support.builders import encode_log, make_run, make_run_completed, make_session_start, make_shutdown
from tests.support.environment import FIXTURES, read_recording

# Exits abruptly before the statement with the given index. The small cache forces earlier changes into the file.
MIGRATE_AND_EXIT_SCRIPT = """import os, sqlite3, sys
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.migrations import MIGRATIONS
connect = sqlite3.connect
def connect_with_exit_hook(*args, **options):
    db = connect(*args, **options)
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(lambda sql: sql.strip() == MIGRATIONS[1][int(sys.argv[1])].strip() and os._exit(9))
    return db
sqlite3.connect = connect_with_exit_hook
with Store().read_transaction(): pass"""


@pytest.fixture
def old_store(environment):
    environment.data_directory.mkdir()
    shutil.copy(FIXTURES / "store-format-1.sqlite3", environment.store_path)
    with closing(sqlite3.connect(environment.store_path, isolation_level=None)) as db:
        for table in ("agents", "runs"):
            db.execute(f"UPDATE {table} SET project = ?", [str(environment.project)])
        yield db


def test_migrated_runs_count_once_when_their_log_is_read(environment, old_store, query_groups):
    before = query_groups("agent")
    environment.write_recording("1.0.102/fanout.log")
    assert len(before) == 4 and query_groups("agent") == before | {"Squad": 4200}


def test_run_stored_twice_through_fork_is_deduplicated(environment, old_store, query_groups):
    old_store.execute("DELETE FROM runs")
    for session in ("parent", "fork"):
        old_store.execute(
            "INSERT INTO runs VALUES (?,?,?, 'instance-a', NULL, 'scout', 'done', NULL, 1796115600.3, 0,1,0, 500, 2)",
            [f"{session}/instance-a/2026-12-01T09:00:00.300Z", str(environment.project), session],
        )
    assert query_groups("agent") == {"scout": 500}
    events = [
        make_session_start(environment.project, "parent", "1.0.74"),
        *make_run("a", "scout"),
        make_run_completed("a", totalTokens=500),
    ]
    environment.write_log(encode_log([*events, make_shutdown(800, 3)]), "parent")
    assert query_groups("agent") == {"scout": 500, "Copilot": 300}
    assert query_groups("agent", measure="credits") == {"scout": 2, "Copilot": 1}


@pytest.mark.parametrize("statement_index", [1, 5, 17, len(MIGRATIONS[1]) - 1])
def test_a_kill_during_the_migration_loses_nothing(environment, old_store, statement_index):
    rows = list(old_store.iterdump())
    assert (
        subprocess.run(
            [sys.executable, "-c", MIGRATE_AND_EXIT_SCRIPT, str(statement_index)], env=environment.env
        ).returncode
        == 9
    )
    assert list(old_store.iterdump()) == rows
    assert environment.run_json("history")["total"]["tokens"] == 10_500
    assert len(environment.run_json("messages")["messages"]) == 1


def test_a_session_that_was_imported_into_a_project_stays_there(environment, old_store, query_groups):
    environment.write_log(read_recording("1.0.102/fanout.log"))
    assert query_groups("project", "--all") == {str(environment.project): 14_700}
