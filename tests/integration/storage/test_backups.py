"""Backups, damage, and text that must not stay in any file."""

import os
import re
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from avatar_bridge.cli.store_checks import check_sqlite, check_store
from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.storage import backups
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import DamagedStoreError, Store, StoreError
from avatar_bridge.storage.messages import message_queue
from avatar_bridge.storage.messages.delivery import AttemptResult
from tests.support.builders import encode_recent_events, make_event, make_run, make_run_completed, make_session_start
from tests.support.environment import FIXTURES, wait_until
from tests.support.queue_driver import QueueDriver, make_prompted_runs, make_receipt

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def store(environment, monkeypatch):
    monkeypatch.setenv("AVATAR_BRIDGE_HOME", str(environment.data_directory))
    with closing(Store()) as store:
        yield store


@pytest.fixture
def team(environment, store):
    return agent_store.load_team(environment.project, store)


def find_files_containing(environment, text):
    return [
        path for path in environment.data_directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()
    ]


def age_backups(store):
    """Make every backup a day older."""
    for path in reversed(backups.list_backups(store.path)):
        modified_at = path.stat().st_mtime - backups.BACKUP_INTERVAL_SECONDS - 1
        os.utime(path, (modified_at, modified_at))
        timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(modified_at))
        path.rename(path.with_name(re.sub(r"\d{8}T\d{6}Z", timestamp, path.name)))


def create_next_backup(store):
    age_backups(store)
    store.create_backup_if_due()


def enlarge_store(store):
    with store.write_transaction() as db:
        db.executemany("INSERT INTO turns VALUES (?, 'session', 0)", ([f"{index:0500}"] for index in range(5000)))


def damage_last_page(store):
    store.close()
    store.path.write_bytes(store.path.read_bytes()[:-4096] + b"\xff" * 4096)


def open_old_store(environment, format_number):
    environment.data_directory.mkdir(exist_ok=True)
    shutil.copy(FIXTURES / f"store-format-{format_number}.sqlite3", environment.store_path)
    db = sqlite3.connect(environment.store_path, isolation_level=None)
    db.execute("PRAGMA secure_delete = OFF")
    return closing(db)


def test_one_private_backup_is_created_per_day_up_to_limit(store, team):
    store.create_backup_if_due()
    [backup] = backups.list_backups(store.path)
    assert os.name == "nt" or backup.stat().st_mode & 0o777 == 0o600
    for _ in range(backups.MAX_BACKUP_COUNT + 1):
        create_next_backup(store)
    assert len(list(backup.parent.iterdir())) == backups.MAX_BACKUP_COUNT


def test_a_large_store_is_backed_up_in_the_background(environment, store, team):
    enlarge_store(store)
    age_backups(store)
    environment.run_command("history")
    wait_until(lambda: len(backups.list_backups(store.path)) == 2)
    assert all(map(backups.is_backup_intact, backups.list_backups(store.path)))


def test_a_damaged_or_new_store_displaces_no_backup(environment, store, team):
    enlarge_store(store)
    create_next_backup(store)
    expected = {path.read_bytes() for path in backups.list_backups(store.path)}
    damage_last_page(store)
    with pytest.raises(DamagedStoreError, match="avatar-bridge doctor"):
        create_next_backup(store)
    store.path.unlink()
    agent_store.load_team(environment.project, store)
    for _ in range(backups.MAX_BACKUP_COUNT + 1):
        create_next_backup(store)
    assert expected < {path.read_bytes() for path in backups.list_backups(store.path)}
    assert Path(re.search(r"copy (.+) over it", check_store().text)[1]).read_bytes() in expected


def test_restore_instructions_from_doctor_work(environment, store, team):
    prompt = make_event("user.message", content="Chart the trench")
    environment.write_log(
        encode_recent_events(
            make_session_start(environment.project, "session"),
            prompt,
            *make_run("a", "aouda"),
            make_run_completed("a"),
            seconds_ago=60,
        )
    )
    environment.run_command("send", "Aouda", "Dive")
    expected = environment.run_json("history", "Aouda")
    enlarge_store(store)
    create_next_backup(store)
    assert find_files_containing(environment, "Chart the trench") == [store.path]
    assert not check_store().fix
    damage_last_page(store)
    source, destination = re.search(r"copy (.+) to (.+) and run", check_store().fix).groups()
    store.path.unlink()
    shutil.copy(source, destination)
    assert not check_store().fix
    assert environment.run_json("history", "Aouda") == expected
    with store.write_transaction() as db:
        queue = QueueDriver(db, team)
        assert (
            queue.process_messages([queue.receiver]).claims,
            queue.list_values("state"),
            queue.list_values("text"),
        ) == ([], ["unknown"], ["Dive"])


def test_doctor_offers_only_the_backup_of_an_earlier_store(environment, store, team):
    store.create_backup_if_due()
    store.close()
    store.path.write_bytes(b"")
    environment.run_command("team")
    shutil.copy(re.search(r"copy (.+) over it", check_store().text)[1], store.path)
    assert "copy" not in check_store().text.removeprefix(str(store.path))


def test_withdrawal_erases_text_from_backups_and_drafts(environment, store, team):
    with store.write_transaction() as db:
        message_ids = [
            QueueDriver(db, team).enqueue_message(f"Regretted {index} " * (1 + index * 7)) for index in range(30)
        ]
    create_next_backup(store)
    assert len(find_files_containing(environment, "Regretted")) == 2
    with backups.create_temporary_backup(store.path):
        for message_id in message_ids:
            with store.write_transaction() as db:
                message_queue.withdraw_message(db, [team.project], message_id)
        assert find_files_containing(environment, "Regretted") == []


@pytest.mark.parametrize("format_number", [1, 2])
def test_the_migration_erases_withdrawn_text_after_a_backup(environment, store, format_number):
    with open_old_store(environment, format_number) as db:
        db.execute("UPDATE signal_queue SET body = ?", ["Regretted " * 1500])
        db.execute("UPDATE signal_queue SET state = 'withdrawn', body = 'Regretted', sent_text = 'Regretted'")
    store.get_data_version()
    assert find_files_containing(environment, "Regretted") == []
    [backup] = backups.list_backups(store.path, f"format{format_number}")
    with closing(Store(backup, is_backup_enabled=False)) as restored, restored.read_transaction() as db:
        assert db.execute("SELECT count(*) FROM agents WHERE display_name = 'Conseil'").fetchone()[0] == 1


def test_the_migration_masks_credentials_and_keeps_a_waiting_message_deliverable(environment, store):
    with open_old_store(environment, 2) as db:
        db.execute("UPDATE sessions SET title = ?", [TOKEN])
        db.execute("UPDATE runs SET task = ?", [TOKEN])
        db.execute(
            "UPDATE signal_queue SET state = 'waiting', body = ?, task = ?, expires_at = ?",
            [f"Use {TOKEN}", TOKEN, time.time() + 600],
        )
    with store.read_transaction() as db:
        assert message_queue.read_verbatim_text(db.execute("SELECT * FROM signal_queue").fetchone()) == f"Use {TOKEN}"
    assert [path.parent.parent for path in find_files_containing(environment, TOKEN)] == [get_runtime_directory()]


def test_the_migration_merges_spellings_of_a_windows_path(environment, store):
    with open_old_store(environment, 2) as db:
        db.execute(r"UPDATE agents SET project = 'c:\x'")
        expected_ids = set(db.execute("SELECT agent_id FROM agents"))
        db.execute(
            "INSERT INTO agents (agent_id, project, kind, display_name, retired, first_seen_at)"
            " SELECT 'duplicate' || agent_id, 'C:/X', kind, display_name, retired, first_seen_at + 1 FROM agents"
        )
        for table, key in (("runs", "c:/x"), ("spending", "c:/x"), ("sessions", r"C:\x")):
            db.execute(f"UPDATE {table} SET project = ?", [key])
    with store.read_transaction() as db:
        assert set(map(tuple, db.execute("SELECT agent_id FROM agents"))) == expected_ids
        for table in ("agents", "runs", "spending", "sessions"):
            assert {row[0] for row in db.execute(f"SELECT project FROM {table}")} == {r"C:\x"}


@pytest.mark.parametrize("final_state", ["delivered", "withdrawn", "expired"])
def test_credential_is_kept_outside_store_until_message_reaches_final_state(environment, store, team, final_state):
    with store.write_transaction() as db:
        message_id = QueueDriver(db, team).enqueue_message(f"Use {TOKEN}", sender="Scribe")
    create_next_backup(store)
    assert [path.parent.parent for path in find_files_containing(environment, TOKEN)] == [get_runtime_directory()]
    with store.write_transaction() as db:
        queue = QueueDriver(db, team)
        if final_state == "withdrawn":
            message_queue.withdraw_message(db, [team.project], message_id)
        elif final_state == "expired":
            db.execute("UPDATE signal_queue SET expires_at = 1")
            queue.process_messages()
        else:
            [claim] = queue.process_messages([queue.receiver._replace(task=TOKEN)]).claims
            assert (claim.text, queue.list_values("text")) == (f"Message from Scribe:\nUse {TOKEN}", ["Use [redacted]"])
            queue.process_messages(
                runs=make_prompted_runs(make_receipt(claim.text)), attempt_results={message_id: AttemptResult("sent")}
            )
        assert queue.list_values("state") == [final_state]
    assert find_files_containing(environment, TOKEN) == []


def test_a_masked_text_is_never_delivered(store, team):
    with store.write_transaction() as db:
        queue = QueueDriver(db, team)
        queue.enqueue_message(TOKEN)
        shutil.rmtree(get_runtime_directory())
        assert (queue.process_messages([queue.receiver]).claims, queue.list_values("state")) == ([], ["expired"])


def test_a_message_from_a_copilot_shell_is_not_from_the_user(environment, store, team):
    environment.env["COPILOT_AGENT_SESSION_ID"] = "session"
    assert environment.run_json("send", "Aouda", "Dive")["fromName"] == "Copilot shell (not the user)"
    with store.write_transaction() as db:
        queue = QueueDriver(db, team)
        [claim] = queue.process_messages(
            [queue.receiver._replace(work_tree=get_project_key(environment.project))]
        ).claims
    assert claim.text == "Message from Copilot shell (not the user):\nDive"


def test_an_old_sqlite_is_refused(store, monkeypatch):
    assert not check_sqlite().fix
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert check_sqlite().fix
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35\.0"):
        store.get_data_version()
