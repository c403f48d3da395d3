"""The commands that read logs: `watch`, `replay` and `demo`."""

import os
from pathlib import Path

import pytest

from avatar_bridge.common.files import write_atomically
from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_permission_request,
    make_run,
    make_run_completed,
    make_session_start,
    make_team_file,
)
from tests.support.environment import read_recording, wait_until
from tests.support.lab.scripts import BOTH_WORKING, PAIR


def append_bytes(log, content):
    with log.open("ab") as file:
        file.write(content)


@pytest.fixture
def log_and_viewer(environment):
    log = environment.write_log(encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda")))
    return log, environment.start_server("watch", log).connect_client().wait_until_shown(("Aouda", "working"))


def test_partial_line_is_applied_once_it_is_complete(log_and_viewer):
    log, viewer = log_and_viewer
    append_bytes(
        log,
        encode_recent_events(*make_run("b", "scribe")) + (line := encode_recent_events(make_run_completed("a")))[:30],
    )
    viewer.wait_until_shown(("Aouda", "working"), ("Scribe", "working"))
    append_bytes(log, line[30:])
    viewer.wait_until_shown(("Aouda", "done"), ("Scribe", "working"))


@pytest.mark.parametrize("rewrite_method", [pytest.param("truncated", marks=pytest.mark.soak), "replaced", "deleted"])
def test_cards_of_rewritten_log_equal_fresh_read(log_and_viewer, environment, rewrite_method):
    log, viewer = log_and_viewer
    content = encode_recent_events(
        make_session_start(environment.project),
        *make_run("b", "scribe"),
        *make_run("c", "tester"),
        make_run_completed("c"),
    )
    if rewrite_method == "deleted":
        log.unlink()
        viewer.wait_until(lambda: not viewer.cards and viewer.session["notices"])
    (write_atomically if rewrite_method == "replaced" else Path.write_bytes)(log, content)
    expected_cards = environment.run_json("cards", log)["cards"]
    viewer.wait_until(lambda: viewer.cards == expected_cards and not viewer.session["notices"])


def test_log_replaced_by_one_from_another_machine_loses_local_team(log_and_viewer):
    log, viewer = log_and_viewer
    log.write_bytes(encode_recent_events(make_session_start("/no/such/directory"), *make_run("b", "scribe")))
    viewer.wait_until_shown(("scribe", "working"))


def test_silent_since_is_set_until_next_event(environment):
    log = environment.write_log(
        encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda"), seconds_ago=3600)
    )
    viewer = environment.start_server("watch", log).connect_client().wait_until_loaded()
    assert viewer.session["silentSince"] == viewer.cards[0]["lastActiveAt"]
    append_bytes(log, encode_recent_events(make_run_completed("a")))
    viewer.wait_until(lambda: viewer.session["silentSince"] is None)


def test_log_source_rejects_commands(log_and_viewer):
    _, viewer = log_and_viewer
    assert not viewer.session["canAct"]
    assert "does not work" in viewer.send_request("stop", instanceId="instance-a")["error"]


def test_each_session_has_its_own_team_and_waiting_session_is_listed_first(environment):
    server = environment.start_server("watch")
    early_viewer = server.connect_client()
    early_viewer.wait_until(lambda: early_viewer.logs == [])
    (other_team_directory := environment.home / "pequod/.squad").mkdir(parents=True)
    (other_team_directory / "team.md").write_text(make_team_file("Ishmael | Tester"))
    environment.write_log(
        encode_recent_events(
            make_session_start(other_team_directory.parent),
            *make_run("a", "tester"),
            make_permission_request("a", "r", "ls"),
        ),
        "waiting",
    )
    environment.write_log(
        encode_recent_events(make_session_start(environment.project), *make_run("b", "tester")), "working"
    )
    environment.write_log(
        encode_recent_events(make_session_start(environment.project), make_event("session.shutdown")), "ended"
    )
    expected_entries = [("waiting", 1, 0), ("working", 0, 1), ("ended", 0, 0)]
    early_viewer.wait_until(
        lambda: [(log["logId"], log["waiting"], log["working"]) for log in early_viewer.logs] == expected_entries
    )
    server.connect_client().wait_until_shown(("Ishmael", "waiting"))
    server.connect_client(log="working").wait_until_shown(("Phileas Fogg", "working"))


def test_ends_of_unviewed_sessions_are_saved_to_history(environment):
    logs = [
        environment.write_log(
            encode_recent_events(make_session_start(environment.project, str(index)), *make_run("a", "aouda")),
            str(index),
        )
        for index in range(20)
    ]
    environment.start_server("watch")

    def read_outcomes():
        return next((agent["outcomes"] for agent in environment.run_json("history")["agents"]), {})

    wait_until(lambda: read_outcomes().get("unfinished") == 20)
    for log in logs:
        append_bytes(log, encode_recent_events(make_run_completed("a"), make_event("session.shutdown")))
        (log.parent.parent / f"trigger-scan-{log.parent.name}").mkdir()
    wait_until(lambda: read_outcomes()["done"] == 20)


def test_old_session_is_loaded_only_when_viewed(environment):
    environment.write_log(encode_recent_events(make_session_start(environment.project)), "new")
    for name, days in (("old", 2), ("ancient", 30)):
        log = environment.write_log(
            encode_recent_events(
                make_session_start(environment.project, name), *make_run("a", "aouda"), seconds_ago=days * 86400
            ),
            name,
        )
        os.utime(log, (modified_at := log.stat().st_mtime - days * 86400, modified_at))
    server = environment.start_server("watch")
    viewer = server.connect_client()
    viewer.wait_until(
        lambda: [(log["logId"], log["state"]) for log in viewer.logs or ()] == [("new", "idle"), ("old", None)]
    )
    server.connect_client(log="old").wait_until_shown(("Aouda", "working"))
    viewer.wait_until(lambda: viewer.logs[1]["state"] == "silent")


def test_watch_follows_real_copilot_without_extension(create_lab, environment):
    lab = create_lab(PAIR)
    environment.run_command("uninstall")
    server = environment.start_server("watch")
    early_viewer = server.connect_client()
    lab.start_headless()
    early_viewer.wait_until(lambda: early_viewer.logs)
    viewer = server.connect_client().wait_until_shown(*BOTH_WORKING)
    lab.get_gate("aouda").set()
    viewer.wait_until_shown(("Ned Land", "working"), ("Aouda", "done"))


def test_replay_seeks_in_both_directions_and_ends_with_cards_of_log(environment):
    log = environment.write_log(read_recording("1.0.102/fanout.log"))
    expected_cards = environment.run_json("cards", log, "--project", ".")["cards"]
    viewer = environment.start_server("replay", log, "--project", ".", "--speed", 1000).connect_client()
    viewer.wait_until(lambda: viewer.session["playback"]["paused"])
    assert viewer.cards == expected_cards
    playback = viewer.session["playback"]
    viewer.send_request("play", position=(playback["start"] + playback["end"]) / 2)
    viewer.wait_until(
        lambda: "Scribe" not in viewer.names and viewer.find_card("Phileas Fogg").get("status") == "working"
    )
    viewer.send_request("play", position=playback["end"] + 9)
    viewer.wait_until(lambda: viewer.cards == expected_cards)
    log.unlink()
    assert environment.run_json("history", "--all")["agents"] == []


def test_demo_plays_recordings_without_creating_store(environment):
    viewer = environment.start_server("demo", "--speed", 20).connect_client()
    viewer.wait_until(lambda: viewer.session["collisions"]).wait_until(
        lambda: viewer.find_card("Scribe").get("status") == "done"
    )
    assert viewer.session["squad"]["teamName"] == "Nautilus"
    assert len(viewer.logs) == 3
    assert not environment.store_path.exists()


def test_wrong_timestamp_does_not_stall_replay(environment):
    lines = read_recording("1.0.102/fanout.log").splitlines(keepends=True)
    lines[20], lines[40] = (
        lines[20].replace(b'p":"2027', b'p":"2999'),
        lines[40].replace(b'p":"2027-01', b'p":"2027-03'),
    )
    viewer = environment.start_server(
        "replay", environment.write_log(b"".join(lines)), "--project", ".", "--speed", 1000
    ).connect_client()
    playback = viewer.wait_until(lambda: viewer.session["playback"]["paused"]).session["playback"]
    assert playback["end"] - playback["start"] < 60
    assert viewer.find_card("Scribe")["status"] == "done"


def test_run_completes_after_clock_steps_back(log_and_viewer, environment):
    log, _ = log_and_viewer
    wait_until(lambda: environment.run_json("history")["agents"])
    append_bytes(log, encode_recent_events(make_run_completed("a"), seconds_ago=10))
    wait_until(lambda: environment.run_json("history")["agents"][0]["outcomes"]["done"])
