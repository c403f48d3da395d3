"""Opening the store: each format, its permissions, and a store that is unusable or locked."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from avatar_bridge.storage import database, migrations
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.messages import message_queue
from avatar_bridge.storage.messages.registrations import MessageTarget
from tests.support.builders import encode_recent_events, make_run, make_run_completed
from tests.support.environment import FIXTURES, wait_until


@pytest.mark.parametrize(
    "later_step", [None, ("ALTER TABLE agents ADD COLUMN mood TEXT",)], ids=["current", "migrated"]
)
@pytest.mark.parametrize("format_number", range(1, len(migrations.MIGRATIONS) + 1))
def test_each_format_opens_with_all_rows(tmp_path, monkeypatch, format_number, later_step):
    if later_step:
        monkeypatch.setattr(database, "MIGRATIONS", (*migrations.MIGRATIONS, later_step))
    with (
        closing(Store(Path(shutil.copy(FIXTURES / f"store-format-{format_number}.sqlite3", tmp_path)))) as store,
        store.write_transaction() as db,
    ):
        project = db.execute("SELECT project FROM agents").fetchone()[0]
        conseil = next(agent for agent in agent_store.list_stored_agents(db, project) if agent.name == "Conseil")
        assert conseil.earlier_names == ("Ned Land",)
        assert [
            (run["status"], run["toolCalls"])
            for run in history_queries.query_runs(db, history_queries.HistoryFilter(agent_keys=[conseil.agent_id]))
        ] == [("done", 3)]
        assert [
            (message["fromName"], message["toName"], message["text"])
            for message in message_queue.list_messages(db, project)
        ] == [("You", "Conseil", "Use Postgres")]
        assert db.execute("PRAGMA user_version").fetchone()[0] == len(database.MIGRATIONS)


def test_foreign_keys_are_enforced(tmp_path):
    with closing(Store()) as store, store.write_transaction() as db, pytest.raises(sqlite3.IntegrityError):
        message_queue.enqueue_message(
            db, agent_store.get_or_create_user_sender(db, tmp_path), MessageTarget("Ned Land"), "Hello"
        )


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_the_store_is_private_and_outside_the_repository(environment):
    paths_before = sorted(environment.project.rglob("*"))
    environment.run_command("send", "aouda", "Hello")
    assert (environment.store_path.stat().st_mode & 0o777, environment.data_directory.stat().st_mode & 0o777) == (
        0o600,
        0o700,
    )
    assert sorted(environment.project.rglob("*")) == paths_before


def set_newer_format(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("make_unusable", "expected_error"),
    [
        (set_newer_format, "newer avatar-bridge"),
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
    ],
)
def test_unusable_store_is_not_modified_and_cards_still_update(environment, make_unusable, expected_error):
    environment.run_command("team")
    make_unusable(environment.store_path)
    content = environment.store_path.read_bytes()
    assert expected_error in environment.run_command("send", "aouda", "Hello", status=1).stderr
    server = environment.start_server("serve")
    server.feed(encode_recent_events(*make_run("a", "aouda"), make_run_completed("a")))
    client = server.connect_client().wait_until_shown(("Aouda", "done"))
    client.wait_until(lambda: any(expected_error in notice for notice in client.session["notices"]))
    server.shut_down()
    assert environment.store_path.read_bytes() == content


def test_cards_update_while_store_is_locked_and_are_saved_afterwards(environment):
    agent_id = environment.get_member_uuids()["Aouda"]
    with closing(sqlite3.connect(environment.store_path)) as other_connection:
        other_connection.execute("BEGIN EXCLUSIVE")
        server = environment.start_server("serve")
        server.feed(encode_recent_events(*make_run("a", "aouda"), make_run_completed("a")))
        client = server.connect_client().wait_until_shown(("Aouda", "done"))
        client.wait_until(lambda: any("locked" in notice for notice in client.session["notices"]))
    client.wait_until(lambda: client.cards[0]["agentUuid"] == agent_id and not client.session["notices"])
    wait_until(lambda: [agent["agentUuid"] for agent in environment.run_json("history")["agents"]] == [agent_id])
