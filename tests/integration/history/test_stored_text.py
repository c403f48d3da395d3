"""The store's bytes have no text of a deleted log, and no credential."""

import sqlite3
from contextlib import closing

import pytest

from avatar_bridge.storage.database import Store
from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_file_write,
    make_prompt,
    make_run,
    make_session_start,
)
from tests.support.history import make_logged_call, serve_events
from tests.support.in_process_sidecar import run_sidecar, wait_until

PRIVATE_MARKER = b"kraken"  # in every text that must be erased
CREDENTIAL = "ghp_" + "a1B2" * 9
FORK = make_event("session.info", infoType="fork", message="Forked from x")


def build_start(project, session_id, branch="kraken-branch"):
    return make_event("session.start", sessionId=session_id, context={"cwd": str(project), "branch": branch})


def build_turn(call_id="a", text="kraken"):
    run_events = make_run(call_id, "aouda", f"Find the {text}", prompt=f"Look for the {text}.")
    return [
        make_prompt(None, f"Hunt the {text}"),
        *run_events,
        *make_file_write(call_id, f"src/{text}.py"),
        make_logged_call(call_id, 500),
    ]


def assert_erased_after_deleting(environment, *logs, tokens):
    assert PRIVATE_MARKER in environment.store_path.read_bytes()
    for log in logs:
        log.unlink()
    assert environment.run_json("history", "--all")["total"]["tokens"] == tokens
    assert PRIVATE_MARKER not in environment.store_path.read_bytes()


def test_rewound_text_is_erased_with_its_log(environment):
    start = encode_recent_events(build_start(environment.project, "session"), seconds_ago=9)
    log = environment.write_log(start + encode_recent_events(*build_turn()))
    environment.run_command("history")
    environment.write_log(start)
    environment.run_command("history")
    assert_erased_after_deleting(environment, log, tokens=500)


def test_text_of_imported_joined_logs_is_erased(environment):
    sessions = [encode_recent_events(build_start(environment.project, name), *build_turn(name)) for name in "ab"]
    (log := environment.home / "joined.jsonl").write_bytes(b"".join(sessions))
    environment.run_command("history", "--import", log, "--project", environment.project)
    assert_erased_after_deleting(environment, log, tokens=1000)


def test_shorter_copy_does_not_inherit_the_text_of_a_deleted_log(environment):
    start = encode_recent_events(make_session_start(environment.project), seconds_ago=9)
    log = environment.write_log(start + encode_recent_events(*build_turn()))
    environment.run_command("history")
    (copy := environment.home / "copy.jsonl").write_bytes(start)
    log.unlink()
    environment.run_command("history", "--import", copy)
    assert PRIVATE_MARKER not in environment.store_path.read_bytes()


def test_parent_without_a_log_does_not_inherit_the_text_of_its_fork(environment):
    copied = encode_recent_events(*build_turn(), seconds_ago=60)
    fork = environment.write_log(
        encode_recent_events(build_start(environment.project, "fork"), seconds_ago=9)
        + copied
        + encode_recent_events(FORK),
        "fork",
    )
    environment.run_command("history")
    serve_events(
        environment, encode_recent_events(make_session_start(environment.project, "parent"), seconds_ago=90) + copied
    )
    assert_erased_after_deleting(environment, fork, tokens=500)


def test_text_in_the_unused_space_of_the_store_is_erased(environment):
    log = environment.write_log(encode_recent_events(build_start(environment.project, "session"), *build_turn()))
    environment.run_command("history")
    # This leaves text in unused space, as rebalancing a b-tree does at random.
    with closing(sqlite3.connect(environment.store_path, isolation_level=None)) as db:
        db.executescript("PRAGMA secure_delete = OFF; CREATE TABLE copies AS SELECT task FROM runs; DROP TABLE copies")
    assert_erased_after_deleting(environment, log, tokens=500)


def test_tasks_that_a_killed_sidecar_left_in_the_queue_are_erased(environment):
    agent_id = environment.get_member_uuids()["Aouda"]
    environment.run_command("send", "Aouda", "Hello")
    with closing(sqlite3.connect(environment.store_path, isolation_level=None)) as db:
        db.execute("UPDATE signal_queue SET controller = 'run', task = 'kraken'")
        db.execute(
            """INSERT INTO controller_registrations (controller, kind, agent_id, since, takes_waiting, task)
            VALUES ('run', 'run', ?, 0, 1, 'kraken')""",
            [agent_id],
        )
    assert_erased_after_deleting(environment, tokens=None)


def read_stored_tokens():
    with closing(Store()) as store, store.read_transaction() as db:
        return db.execute("SELECT sum(tokens) FROM spending").fetchone()[0]


@pytest.mark.parametrize("deletion", ["never written", "before the write", "after the write"])
async def test_live_session_without_a_log_file_stores_only_usage(tmp_path, deletion):
    async with run_sidecar(tmp_path) as sidecar:
        log, store_path = sidecar.project.parent / "session/events.jsonl", Store().path
        if deletion != "never written":
            log.parent.mkdir()
            log.touch()
        terminal = await sidecar.open_terminal(build_start(sidecar.project, "session"), *build_turn())
        await terminal.page.send_request("send", instanceId="instance-a", text="Hello")
        await terminal.acknowledge_command()
        if deletion == "after the write":
            await wait_until(lambda: read_stored_tokens() == 500)
            assert PRIVATE_MARKER in store_path.read_bytes()
        log.unlink(missing_ok=True)
        terminal.feed(*build_turn("b"))
        await wait_until(lambda: read_stored_tokens() == 1000)
        assert PRIVATE_MARKER not in store_path.read_bytes()


async def test_page_erases_the_text_of_a_deleted_log_that_is_still_followed(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        (log := sidecar.project.parent / "session/events.jsonl").parent.mkdir()
        log.touch()
        terminal = await sidecar.open_terminal(build_start(sidecar.project, "session"), *build_turn())
        await wait_until(lambda: read_stored_tokens() == 500)
        log.unlink()
        await terminal.page.send_request("history")
        await wait_until(lambda: PRIVATE_MARKER not in Store().path.read_bytes())


def test_credentials_are_masked_in_the_store_and_in_exports(environment):
    start = build_start(environment.project, "session", branch=f"fix/{CREDENTIAL}")
    titled_session = [
        make_session_start(environment.project, "titled"),
        make_event("session.title_changed", title=f"Use {CREDENTIAL}"),
    ]
    environment.write_log(
        encode_recent_events(start, *build_turn(text=CREDENTIAL), *make_run("b", f"try {CREDENTIAL}"))
    )
    environment.write_log(encode_recent_events(*titled_session, make_logged_call(None, 100)), "titled")
    exports = [
        environment.run_command("history", *options).stdout
        for options in (
            ["--json", "--by", "session", "--search", "e"],
            ["--csv", "--by", "session"],
            ["--csv", "Aouda"],
        )
    ]
    for content in (*exports, environment.store_path.read_bytes().decode("latin-1")):
        assert "[redacted]" in content and CREDENTIAL not in content
