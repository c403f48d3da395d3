"""With real processes: each message is delivered at most once, or gets the state `unknown`."""

import sqlite3
from contextlib import closing

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_event,
    make_run,
    make_run_completed,
    make_session_start,
)
from tests.support.environment import create_sample_project
from tests.support.fake_extension import FakeExtension


def encode_receipt(spawn_call_id, text):
    return encode_recent_events(make_event("user.message", spawn_call_id, content=text))


def wait_for_states(extension, *states):
    extension.viewer.wait_until(lambda: extension.viewer.message_states == list(states))


def send_marker_message(environment, extension, name):
    """Send a message to `name`, assert that no other command precedes it, and return its run's spawn call id."""
    environment.run_command("send", name, "Marker")
    command = extension.receive_command()
    assert command["text"] == "Marker"
    return command["toolCallId"]


@pytest.mark.parametrize(
    ("step", "has_arrived", "expected_state"),
    [
        pytest.param("queued", False, "delivered", marks=pytest.mark.soak),
        ("sent to Copilot", False, "unknown"),
        pytest.param("sent to Copilot", True, "delivered", marks=pytest.mark.soak),
        pytest.param("accepted", False, "unknown", marks=pytest.mark.soak),
        ("accepted", True, "delivered"),
        pytest.param("confirmed", True, "delivered", marks=pytest.mark.soak),
    ],
)
def test_killed_sidecar_loses_and_duplicates_no_message(environment, step, has_arrived, expected_state):
    history, start = (
        encode_recent_events(make_session_start(environment.project)),
        encode_recent_events(*make_run("a", "ned-land")),
    )
    first = FakeExtension(environment, history)
    environment.run_command("send", "Ned Land", "Use Postgres")
    if step != "queued":
        first.feed(start)
        command = first.receive_command()
    if step in ("accepted", "confirmed"):
        first.send_reply(command, ok=True)
        wait_for_states(first, "sent")
    receipt = encode_receipt("a", "Use Postgres") if has_arrived else b""
    if step == "confirmed":
        first.feed(receipt)
        wait_for_states(first, "delivered")
    first.kill_sidecar()

    second = FakeExtension(environment, history + start + receipt)
    if step == "queued":
        second.send_reply(second.receive_command(), ok=True)
        second.feed(encode_receipt("a", "Use Postgres"))
    wait_for_states(second, expected_state)
    assert send_marker_message(environment, second, "Ned Land") == "a"


@pytest.mark.soak
def test_latest_run_of_two_terminals_receives_message(environment):
    older = FakeExtension(
        environment,
        encode_recent_events(
            make_session_start(environment.project, "one"),
            *make_run("a", "ned-land"),
            *make_run("x", "aouda"),
            seconds_ago=9,
        ),
        "one",
    )
    newer = FakeExtension(
        environment,
        encode_recent_events(make_session_start(environment.project, "two"), *make_run("b", "ned-land")),
        "two",
        pid=psutil.Process().ppid(),
    )
    environment.run_command("send", "scribe", "Both sessions are registered once they list this")
    wait_for_states(older, "waiting")
    wait_for_states(newer, "waiting")
    environment.run_command("send", "Ned Land", "Use Postgres")
    assert newer.receive_command()["toolCallId"] == "b"
    assert send_marker_message(environment, older, "Aouda") == "x"


@pytest.mark.soak
def test_card_selects_one_concurrent_run_and_send_selects_the_latest(environment):
    extension = FakeExtension(
        environment,
        encode_recent_events(*make_run("a", "ned-land"), seconds_ago=5)
        + encode_recent_events(*make_run("b", "ned-land")),
    )
    extension.viewer.send_request("send", instanceId="instance-a", text="For the first")
    extension.send_reply(command := extension.receive_command(), ok=True)
    assert command["toolCallId"] == "a"
    assert send_marker_message(environment, extension, "Ned Land") == "b"


@pytest.mark.soak
def test_queued_message_skips_run_with_uncertain_name(environment):
    environment.run_command("send", "Aouda", "Use teal")
    extension = FakeExtension(
        environment, encode_recent_events(*COORDINATOR, *make_run("a", "aouda-gauge"), *make_run("n", "ned-land"))
    )
    environment.run_command("send", "Ned Land", "Marker")
    extension.send_reply(command := extension.receive_command(), ok=True)
    assert command["text"] == "Marker"
    extension.feed(encode_recent_events(*make_run("b", "aouda")))
    assert extension.receive_command()["toolCallId"] == "b"


@pytest.mark.soak
def test_rejected_message_stays_queued_for_next_run(environment):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda")))
    environment.run_command("send", "Aouda", "Use teal")
    extension.send_reply(extension.receive_command(), ok=False, error="not running")
    extension.feed(encode_recent_events(*make_run("b", "aouda")))
    assert extension.receive_command()["toolCallId"] == "b"


def test_crash_affects_only_the_message_in_flight(environment):
    for text in ("One", "Two"):
        environment.run_command("send", "Aouda", text)
    first = FakeExtension(environment, history := encode_recent_events(*make_run("a", "aouda")))
    assert first.receive_command()["text"] == "One"
    first.kill_sidecar()
    assert FakeExtension(environment, history).receive_command()["text"] == "Two"


def test_run_receives_no_messages_of_its_sessions_new_project(environment):
    other = create_sample_project(environment.home / "other")
    environment.run_command("send", "Aouda", "For the other Aouda", cwd=other)
    directory_change = make_event("session.context_changed", cwd=str(other))
    extension = FakeExtension(
        environment,
        encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda"), directory_change),
    )
    wait_for_states(extension, "waiting")
    extension.feed(encode_recent_events(*make_run("b", "aouda"), seconds_ago=60))
    assert extension.receive_command()["toolCallId"] == "b"


@pytest.mark.soak
def test_message_becomes_unknown_when_run_ends_without_receipt(environment):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda")))
    environment.run_command("send", "Aouda", "Use teal")
    extension.send_reply(extension.receive_command(), ok=True)
    extension.feed(encode_recent_events(make_run_completed("a", cancelled=True)))
    wait_for_states(extension, "unknown")


def test_withdrawn_and_expired_messages_are_never_sent(environment):
    environment.run_command("send", "Aouda", "Old")
    with closing(sqlite3.connect(environment.store_path)) as db, db:
        assert db.execute("SELECT expires_at - created_at FROM signal_queue").fetchone()[0] == pytest.approx(86400)
        db.execute("UPDATE signal_queue SET expires_at = created_at")
    environment.run_command("messages", "--withdraw", environment.run_json("send", "Aouda", "Wrong")["id"])
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda")))
    wait_for_states(extension, "expired", "withdrawn")
    assert send_marker_message(environment, extension, "Aouda") == "a"


@pytest.mark.soak
def test_program_receives_messages_while_its_agent_has_no_live_run(environment):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda")))
    uuids = environment.get_member_uuids()
    program = environment.connect_client(extension.url, agent=uuids["Ralph"])
    environment.run_command("send", "Ralph", "Watch the board")
    assert program.wait_until(lambda: program.signals).signals[0]["text"] == "Watch the board"

    program.send_request("send", to="Aouda", text="The build is red")
    extension.send_reply(command := extension.receive_command(), ok=True)
    assert command["text"] == "Message from Ralph:\nThe build is red"
    assert environment.run_json("messages")["messages"][1]["fromAgentUuid"] == uuids["Ralph"]
    assert "only the user" in program.send_request("stop", instanceId="instance-a")["error"]

    extension.feed(encode_recent_events(*make_run("r", "ralph")))
    extension.viewer.wait_until(lambda: "Ralph" in extension.viewer.names)
    assert send_marker_message(environment, extension, "Ralph") == "r"


def test_agent_id_of_another_project_is_refused(environment):
    foreign_agent_id = environment.get_member_uuids(create_sample_project(environment.home / "other"))["Ralph"]
    with pytest.raises(InvalidStatus, match="403"):
        environment.start_server("serve").connect_client(agent=foreign_agent_id)


def get_last_message(environment):
    return environment.run_json("messages")["messages"][-1]


@pytest.mark.soak
def test_message_for_one_run_never_reaches_a_concurrent_run(environment):
    extension = FakeExtension(
        environment,
        encode_recent_events(*make_run("a", "ned-land", "Migrate"), *make_run("b", "ned-land"), seconds_ago=5),
    )
    environment.write_log(b"")  # a task is stored only while its log exists
    extension.viewer.send_request("send", instanceId="instance-a", text="Revert everything")
    extension.send_reply(extension.receive_command(), ok=False, error="the run is not running")
    wait_for_states(extension, "expired")
    assert (get_last_message(environment)["task"], "reached nobody" in get_last_message(environment)["note"]) == (
        "Migrate",
        True,
    )
    extension.feed(encode_recent_events(make_run_completed("a")))
    extension.viewer.wait_until(lambda: len(extension.viewer.cards) == 1)
    assert (
        "reached nobody"
        in extension.viewer.send_request("send", instanceId="instance-a", text="Revert", aim="run")["error"]
    )
    extension.viewer.send_request("send", instanceId="instance-a", text="For later")
    extension.feed(encode_recent_events(*make_run("c", "ned-land")))
    assert [(command := extension.receive_command())["text"], command["toolCallId"]] == ["For later", "c"]


@pytest.mark.soak
def test_message_expires_when_its_run_ends_before_the_attempt(environment):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "ned-land"), *make_run("b", "ned-land")))
    for text in ("One", "Two"):
        extension.viewer.send_request("send", instanceId="instance-a", text=text)
    command = extension.receive_command()
    extension.feed(encode_recent_events(make_run_completed("a")))
    extension.send_reply(command, ok=True)
    wait_for_states(extension, "unknown", "expired")
    assert send_marker_message(environment, extension, "Ned Land") == "b"


def test_message_stays_in_its_work_tree(environment):
    (linked_work_tree := environment.home / "linked").mkdir()
    (git_directory := environment.project / ".git" / "worktrees" / "linked").mkdir(parents=True)
    (git_directory / "commondir").write_text("../..")
    (linked_work_tree / ".git").write_text(f"gitdir: {git_directory}", encoding="utf-8")
    main_extension = FakeExtension(
        environment,
        encode_recent_events(make_session_start(environment.project, "one"), *make_run("a", "aouda")),
        "one",
    )
    assert environment.run_json("send", "Aouda", "Force-push", cwd=linked_work_tree)["state"] == "waiting"
    environment.run_command("send", "Aouda", "Marker")
    main_extension.send_reply(command := main_extension.receive_command(), ok=True)
    assert command["text"] == "Marker"
    events = encode_recent_events(make_session_start(linked_work_tree, "two"), *make_run("b", "aouda", "Rebase"))
    environment.write_log(events, "two")  # the store keeps a task only while its log exists
    linked_extension = FakeExtension(
        environment, events, "two", pid=psutil.Process().ppid(), directory=linked_work_tree
    )
    assert linked_extension.receive_command()["text"] == "Force-push"
    assert "linked: Rebase" in environment.run_command("messages").stdout


@pytest.mark.soak
def test_live_run_receives_messages_after_session_changes_project(environment):
    directory_change = make_event("session.context_changed", cwd=str(create_sample_project(environment.home / "other")))
    extension = FakeExtension(
        environment,
        encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda"), directory_change),
    )
    extension.viewer.send_request("send", instanceId="instance-a", text="Use teal")
    extension.send_reply(extension.receive_command(), ok=True)
    wait_for_states(extension, "sent")
    assert send_marker_message(environment, extension, "Aouda") == "a"


def test_note_explains_why_message_may_never_be_delivered(environment):
    assert "starts no runs of Ralph" in environment.run_command("send", "Ralph", "Hello").stdout
    assert environment.run_json("send", "Aouda", "Hello")["note"] is None
    uuid = environment.get_member_uuids()["Aouda"]
    row = next(line for line in environment.team_file.read_text(encoding="utf-8").splitlines() if "| Aouda |" in line)
    environment.edit_team(row, "| Fogg | Pilot | | |")
    assert (
        f"has left the team. If it was a rename, run: avatar-bridge rename {uuid}"
        in get_last_message(environment)["note"]
    )
    environment.run_command("rename", uuid, "Fogg")
    assert (get_last_message(environment)["toName"], get_last_message(environment)["note"]) == ("Fogg", None)


def test_withdrawn_text_is_erased(environment):
    environment.run_command(
        "messages", "--withdraw", environment.run_json("send", "Aouda", "The password is kraken")["id"]
    )
    assert [get_last_message(environment)[key] for key in ("fromName", "toName", "text")] == ["You", "Aouda", ""]
    assert not any(b"kraken" in file.read_bytes() for file in environment.data_directory.iterdir() if file.is_file())
