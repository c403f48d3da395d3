"""Many sessions in one sidecar, and which of them a URL selects."""

import json
import os
import subprocess
import sys

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.builders import (
    encode_recent_events,
    make_call_usage,
    make_event,
    make_permission_request,
    make_prompt,
    make_run,
    make_run_completed,
    make_session_start,
)
from tests.support.environment import create_sample_project, has_exited, kill_process, wait_until
from tests.support.fake_extension import FakeExtension

OTHER_TERMINAL_PID = psutil.Process().ppid()


def encode_session(directory, session_id, agent_name, *more_events, seconds_ago=0):
    """Return the log of a session with one run of `agent_name`."""
    start = make_session_start(directory, session_id)
    return encode_recent_events(start, *make_run("a", agent_name), *more_events, seconds_ago=seconds_ago)


def get_field_by_log_id(viewer, field):
    return {log["logId"]: log[field] for log in viewer.logs or ()}


def test_terminal_url_follows_foreground_session_and_log_url_does_not(environment):
    first = FakeExtension(environment, encode_session(environment.project, "one", "aouda"), "one")
    terminal_viewer = environment.connect_client(first.url).wait_until_shown(("Aouda", "working"))
    FakeExtension(environment, encode_session(environment.project, "other", "ralph"), "other", pid=OTHER_TERMINAL_PID)
    FakeExtension(environment, encode_session(environment.project, "two", "scribe"), "two")
    terminal_viewer.wait_until_shown(("Scribe", "working"))
    first.viewer.wait_until(
        lambda: get_field_by_log_id(first.viewer, "foreground") == {"one": False, "two": True, "other": True}
    )
    assert first.viewer.names == ["Aouda"]
    first.feed(encode_recent_events(make_event("bridge.shown")))
    terminal_viewer.wait_until_shown(("Aouda", "working"))


def test_open_in_worktree_waits_for_session_of_that_worktree(environment):
    (tree := environment.home / "tree #1 & é").mkdir()
    (git_directory := environment.project / ".git/worktrees/tree").mkdir(parents=True)
    (git_directory / "commondir").write_text("../..")
    (tree / ".git").write_text(f"gitdir: {git_directory}", encoding="utf-8")
    FakeExtension(environment, encode_session(environment.project, "main", "aouda"), "main")
    viewer = environment.connect_client(environment.get_page_url(tree))
    assert (viewer.cards, viewer.session["logId"]) == ([], None)
    FakeExtension(environment, encode_session(tree, "tree", "scribe"), "tree", pid=OTHER_TERMINAL_PID, directory=tree)
    viewer.wait_until_shown(("Scribe", "working"))
    assert environment.connect_client(environment.get_page_url(environment.project / "src")).names == ["Aouda"]


def test_interactive_terminal_takes_precedence_over_script(environment):
    FakeExtension(
        environment,
        encode_session(environment.project, "script", "ralph"),
        "script",
        pid=OTHER_TERMINAL_PID,
        has_user=False,
    )
    viewer = environment.connect_client(environment.get_page_url()).wait_until_shown(("Ralph", "working"))
    FakeExtension(environment, encode_session(environment.project, "interactive", "aouda"), "interactive")
    viewer.wait_until_shown(("Aouda", "working"))
    FakeExtension(
        environment,
        encode_session(environment.project, "later", "scribe"),
        "later",
        pid=OTHER_TERMINAL_PID,
        has_user=False,
    )
    assert environment.connect_client(environment.get_page_url()).wait_until_loaded().names == ["Aouda"]


def test_unique_id_prefix_selects_session_and_unknown_id_is_rejected(environment):
    for session_id in ("abc1", "abc2"):
        environment.write_log(encode_session(environment.project, session_id, "aouda"), session_id)
    environment.write_log(encode_session(environment.project, "xyz", "scribe"), "xyz")
    assert (
        environment.connect_client(log="x").wait_until_loaded().names
        == ["Scribe"]
        == [card["displayName"] for card in environment.run_json("cards", "x")["cards"]]
    )
    assert "2 session ids have this prefix" in environment.run_command("cards", "abc", status=1).stderr
    for url in (environment.get_page_url(), environment.start_server("watch", "xyz").url):
        for unknown_id in ("abc", "nope", "../xyz"):
            with pytest.raises(InvalidStatus, match="404"):
                environment.connect_client(url, log=unknown_id)


def test_lock_file_distinguishes_long_wait_from_crash(environment):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as copilot:
        for session_id in ("locked", "unknown"):
            environment.write_log(
                encode_session(
                    environment.project, session_id, "aouda", make_permission_request("a", "r", "ls"), seconds_ago=3600
                ),
                session_id,
            )
        (environment.copilot_home / f"session-state/locked/inuse.{copilot.pid}.lock").touch()
        viewer = environment.connect_client(log="locked").wait_until_shown(("Aouda", "waiting"))
        viewer.wait_until(lambda: get_field_by_log_id(viewer, "state") == {"locked": "working", "unknown": "silent"})
        assert [log["logId"] for log in environment.run_json("status")["logs"]] == ["locked"]
        copilot.kill()
    viewer.wait_until_shown(("Aouda", "interrupted")).wait_until(
        lambda: get_field_by_log_id(viewer, "waiting")["locked"] == 0
    )


def test_crash_is_remembered_after_lock_file_and_sidecar_are_removed(environment):
    log = environment.write_log(encode_session(environment.project, "crashed", "aouda"), "crashed")
    with subprocess.Popen([sys.executable, "-c", ""]) as copilot:
        (lock := log.with_name(f"inuse.{copilot.pid}.lock")).touch()
    environment.connect_client(log="crashed").wait_until_shown(("Aouda", "interrupted"))
    environment.run_command("history")
    lock.unlink()  # as the next Copilot does
    kill_process(environment.wait_for_sidecar())
    environment.run_command("history", "--import")
    assert "still at work" not in environment.run_command("report").stdout
    viewer = environment.connect_client(log="crashed").wait_until_loaded()
    assert (viewer.session["state"], environment.run_json("status")["logs"]) == ("ended", [])
    log.write_bytes(
        log.read_bytes()
        + encode_recent_events(make_event("session.resume"), make_prompt(None, "Go on."), *make_run("b", "scribe"))
    )
    viewer.wait_until_shown(("Aouda", "interrupted"), ("Scribe", "working"))
    assert "still at work" in environment.run_command("report").stdout


def test_status_reports_crash_until_later_session_starts_in_same_directory(environment):
    def read_status():
        return environment.run_command("status").stdout.strip()

    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as copilot:
        environment.run_command("start")
        extension = FakeExtension(
            environment, events := encode_session(environment.project, "crashed", "aouda"), "crashed", pid=copilot.pid
        )
        environment.write_log(events, "crashed")
        # This session starts after the last event of the other, but before its crash.
        environment.write_log(
            encode_recent_events(make_session_start(environment.project, "sibling"), make_event("session.shutdown")),
            "sibling",
        )
        extension.viewer.wait_until(lambda: "sibling" in get_field_by_log_id(extension.viewer, "state"))
        extension.viewer.socket.close()
        copilot.kill()
    extension.disconnect()
    wait_until(lambda: read_status().endswith("(nautilus) crashed"), read_status)
    (sidecar := environment.wait_for_sidecar()).terminate()
    wait_until(lambda: has_exited(sidecar))
    assert read_status().endswith("(nautilus) crashed")
    environment.write_log(encode_session(environment.project, "next", "scribe"), "next")
    environment.run_command("start")
    wait_until(lambda: read_status().startswith("Nobody needs you"), read_status)


@pytest.mark.soak
def test_active_log_count_is_unlimited(environment):
    environment.write_log(
        encode_session(environment.project, "waiting", "aouda", make_permission_request("a", "r", "ls")), "waiting"
    )
    for number in range(40):
        environment.write_log(encode_session(environment.project, str(number), "scribe"), str(number))
    viewer = environment.connect_client(log="7")
    viewer.wait_until(
        lambda: sum(get_field_by_log_id(viewer, "working").values()) == 40 and viewer.logs[0]["logId"] == "waiting"
    )


def test_source_switches_from_log_to_extension_and_back(environment):
    log = environment.write_log(history := encode_session(environment.project, "session", "aouda"))
    viewer = environment.connect_client(log="session").wait_until_shown(("Aouda", "working"))
    extension = FakeExtension(environment, history)
    viewer.wait_until(lambda: viewer.session["canAct"])
    log.write_bytes(history + encode_recent_events(make_run_completed("a"), make_event("session.shutdown")))
    extension.disconnect()
    viewer.wait_until_shown(("Aouda", "done"))
    assert (viewer.session["canAct"], viewer.session["state"]) == (False, "ended")


def test_session_open_in_two_terminals_has_one_entry_for_each(environment):
    first = FakeExtension(environment, encode_session(environment.project, "session", "aouda"))
    second = FakeExtension(
        environment, encode_session(environment.project, "session", "scribe"), pid=OTHER_TERMINAL_PID
    )
    environment.connect_client(second.url).wait_until_shown(("Scribe", "working"))
    environment.connect_client(first.url).wait_until_shown(("Aouda", "working"))


def test_title_follows_workspace_file_without_extension(environment):
    log = environment.write_log(encode_session(environment.project, "session", "aouda"))
    viewer = environment.connect_client(log="session").wait_until_loaded()
    log.with_name("workspace.yaml").write_text('name: "Deep: dive"\nuser_named: true\n')
    viewer.wait_until(lambda: viewer.session["title"] == "Deep: dive")
    assert environment.run_json("cards", log)["session"]["title"] == "Deep: dive"


def test_reset_records_each_run_once_in_its_session(environment):
    extension = FakeExtension(
        environment, history := encode_session(environment.project, "session", "aouda", make_run_completed("a"))
    )
    extension.feed(
        encode_recent_events(make_event("bridge.reset"))
        + history
        + encode_recent_events(make_event("bridge.caught_up"), *make_run("b", "scribe"))
    )
    wait_until(lambda: len(environment.run_json("history")["agents"]) == 2)
    assert [run["sessionId"] for run in environment.run_json("history", "Aouda")["runs"]] == ["session"]


def test_unanswered_stop_does_not_block_other_requests(environment):
    extension = FakeExtension(environment, encode_session(environment.project, "session", "aouda"))
    extension.viewer.socket.send(json.dumps({"type": "stop", "instanceId": "instance-a", "id": 1}))
    command = extension.receive_command()
    assert extension.viewer.send_request("timeline", id=2)["id"] == 2
    extension.send_reply(command, ok=True)
    assert extension.viewer.wait_until(lambda: extension.viewer.replies).replies == [{"type": "reply", "id": 1}]


def test_unresponsive_terminal_does_not_block_messages_to_other_terminals(environment):
    unresponsive = FakeExtension(environment, encode_session(environment.project, "one", "aouda"), "one")
    other = FakeExtension(
        environment, encode_session(environment.project, "two", "scribe"), "two", pid=OTHER_TERMINAL_PID
    )
    unresponsive.viewer.send_request("send", to="Aouda", text="One")
    unresponsive.receive_command()
    other.viewer.send_request("send", to="Scribe", text="Two")
    other.send_reply(other.receive_command(), ok=True)
    other.viewer.wait_until(lambda: other.viewer.message_states == ["sending", "sent"])


@pytest.mark.skipif(os.name == "nt", reason="Windows does not move a file that is open")
def test_sidecar_recreates_store_after_it_is_moved(environment):
    extension = FakeExtension(environment, encode_session(environment.project, "session", "aouda"))
    previous_uuid = extension.viewer.cards[0]["agentUuid"]
    environment.store_path.rename(environment.home / "old.sqlite3")
    extension.viewer.wait_until(lambda: extension.viewer.cards[0]["agentUuid"] not in (previous_uuid, None))
    environment.run_command("send", "Aouda", "Still there?")
    assert extension.receive_command()["text"] == "Still there?"
    assert environment.run_json("history")["agents"][0]["agentUuid"] == environment.get_member_uuids()["Aouda"]


def test_rename_command_updates_live_cards(environment):
    (other := create_sample_project(environment.home / "other")).joinpath(".squad/team.md").write_text(
        "| Name | Role |\n|-|-|\n| Pip | Cook |\n"
    )
    extension = FakeExtension(environment, encode_session(other, "session", "flask"), directory=other)
    environment.run_command("rename", "Pip", "Flask", cwd=other)
    extension.viewer.wait_until_shown(("Pip", "working"))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(r'"\ud83d x"', id="lone surrogate"),
        pytest.param(r'"\U99999999"', id="invalid escape", marks=pytest.mark.soak),
        pytest.param("[" * 5000, id="deep nesting", marks=pytest.mark.soak),
        pytest.param("{a: b}", id="mapping", marks=pytest.mark.soak),
    ],
)
def test_malformed_session_name_is_ignored(environment, name):
    log = environment.write_log(encode_session(environment.project, "session", "aouda"))
    log.with_name("workspace.yaml").write_text(f"name: {name}\nuser_named: true\n")
    viewer = environment.connect_client(log="session").wait_until_shown(("Aouda", "working"))
    viewer.wait_until(lambda: get_field_by_log_id(viewer, "working") == {"session": 1})
    assert "failed" not in environment.sidecar_log


def test_deleted_log_is_not_listed_as_live(environment):
    log = environment.write_log(encode_session(environment.project, "session", "aouda"))
    environment.get_page_url()
    wait_until(lambda: environment.run_json("status")["logs"])
    log.unlink()
    wait_until(lambda: not environment.run_json("status")["logs"])


def test_message_state_is_unknown_after_rewind_removes_its_run(environment):
    extension = FakeExtension(environment, encode_session(environment.project, "session", "aouda"))
    extension.viewer.send_request("send", to="Aouda", text="Hello")
    extension.send_reply(extension.receive_command(), ok=True)
    extension.viewer.wait_until(lambda: extension.viewer.message_states == ["sent"])
    extension.feed(
        encode_recent_events(
            make_event("bridge.reset"), make_session_start(environment.project), make_event("bridge.caught_up")
        )
    )
    extension.viewer.wait_until(lambda: extension.viewer.message_states == ["unknown"])


def test_usage_of_rewound_run_is_saved_to_history(environment):
    usage_event = make_event("assistant.usage", "a", **make_call_usage(500, 2))
    start = encode_recent_events(make_session_start(environment.project), seconds_ago=9)
    extension = FakeExtension(
        environment,
        start + encode_recent_events(make_prompt(None, "Go."), *make_run("a", "aouda"), usage_event, seconds_ago=5),
    )
    extension.feed(
        encode_recent_events(make_event("bridge.reset"))
        + start
        + encode_recent_events(make_event("session.info"), make_event("bridge.caught_up"))
    )
    runs = wait_until(lambda: [run for run in environment.run_json("history", "Aouda")["runs"] if run["rewound"]])
    assert [(run["tokens"], run["credits"]) for run in runs] == [(500, 2)]
