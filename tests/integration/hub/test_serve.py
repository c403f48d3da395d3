"""`serve`, and following the team's files."""

import json
import os
import shutil
import sys

import pytest

from avatar_bridge.common.files import write_atomically
from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_run,
    make_run_completed,
    make_session_start,
    make_team_file,
    make_tool_started,
)
from tests.support.environment import REPOSITORY, create_sample_project, read_recording
from tests.support.fake_extension import FakeExtension


@pytest.fixture
def viewer(environment):
    server = environment.start_server("serve")
    server.feed(encode_recent_events(make_session_start(environment.project), *make_run("a", "ned-land")))
    viewer = server.connect_client().wait_until_shown(("Ned Land", "working"))
    viewer.server = server
    return viewer


def test_snapshot_of_late_viewer_equals_patched_state_of_early_viewer(environment):
    server = environment.start_server("serve", "--cards", "instance")
    early_viewer = server.connect_client()
    server.feed(read_recording("1.0.102/twins.log"))
    early_viewer.wait_until(lambda: early_viewer.session["state"] == "ended")
    assert early_viewer.statuses == [("Ned Land", "done")] * 3
    assert server.connect_client().cards == early_viewer.cards


def test_live_runs_are_interrupted_when_stdin_closes(viewer, environment):
    viewer.server.feed(b"oops\n")
    assert "stdin: line 4" in viewer.server.shut_down()
    viewer.wait_until_shown(("Ned Land", "interrupted"))
    assert viewer.session["state"] == "ended"
    assert environment.run_json("history")["agents"][0]["outcomes"]["interrupted"] == 1


def test_team_edit_renames_card_and_keeps_uuid(viewer, environment):
    viewer.wait_until(lambda: viewer.cards[0]["agentUuid"])
    uuid = viewer.cards[0]["agentUuid"]
    environment.edit_team("| Ned Land |", "| Conseil |")
    viewer.wait_until_shown(("Conseil", "working"))
    assert viewer.cards[0]["agentUuid"] == viewer.cards[0]["stableIdentityKey"] == uuid


def test_atomic_save_and_recreated_team_directory_are_detected(viewer, environment):
    write_atomically(environment.team_file, make_team_file("Ned Land | Harpooner").encode())
    viewer.wait_until(lambda: viewer.cards[0]["role"] == "Harpooner")
    shutil.rmtree(environment.project / ".squad")
    shutil.copytree(REPOSITORY / "squad", environment.project / ".squad")
    viewer.wait_until(lambda: viewer.cards[0]["role"] == "Backend Dev")
    (environment.project / ".squad/agents/ned-land/charter.md").write_text("# Ned Land\n\n> Throws far.\n")
    viewer.wait_until(lambda: viewer.cards[0]["description"] == "Throws far.")


def test_team_created_during_session_names_cards(environment):
    shutil.rmtree(environment.project / ".squad")
    server = environment.start_server("serve")
    server.feed(encode_recent_events(*make_run("a", "ned-land")))
    viewer = server.connect_client().wait_until_shown(("ned-land", "working"))
    shutil.copytree(REPOSITORY / "squad", environment.project / ".squad")
    viewer.wait_until_shown(("Ned Land", "working"))


def test_truncated_team_file_keeps_roster_and_shows_notice(viewer, environment):
    original_content = environment.team_file.read_bytes()
    environment.team_file.write_bytes(original_content[: original_content.index(b"Aouda") + 3])
    viewer.wait_until(lambda: viewer.session["notices"])
    assert viewer.names == ["Ned Land"]
    environment.team_file.write_bytes(original_content)
    viewer.wait_until(lambda: not viewer.session["notices"])


def test_team_follows_working_directory(viewer, environment):
    (other_team_directory := environment.home / "pequod/.squad").mkdir(parents=True)
    (other_team_directory / "team.md").write_text(make_team_file("Ishmael | Tester"))
    viewer.server.feed(
        encode_recent_events(
            make_event("session.context_changed", cwd=str(other_team_directory.parent)), *make_run("b", "tester")
        )
    )
    viewer.wait_until_shown(("Ned Land", "working"), ("Ishmael", "working"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_non_utf8_file_names_are_tolerated(environment):
    project = create_sample_project(environment.home / os.fsdecode(b"caf\xe9"))
    (project / ".squad/casting/registry.json").write_text(r'[{"persistent_name": "Aouda", "previous_name": "\ud83d"}]')
    (non_utf8_directory := project / ".squad/agents/_alumni" / os.fsdecode(b"n\xe9mo")).mkdir(parents=True)
    (non_utf8_directory / "charter.md").write_text("> Gone.\n")
    server = environment.start_server("serve", "--project", project)
    server.feed(encode_recent_events(*make_run("a", "ned-land")))
    viewer = server.connect_client().wait_until_shown(("Ned Land", "working"))
    viewer.wait_until(lambda: viewer.cards[0]["agentUuid"])
    for role in ("Harpooner", "Cook"):
        (project / os.fsdecode(b"\xff" + role.encode())).touch()
        (project / ".squad/team.md").write_text(make_team_file(f"Ned Land | {role}"))
        viewer.wait_until(lambda role=role: viewer.cards[0]["role"] == role)


def test_reset_rebuilds_cards(environment):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda"), *make_run("b", "scribe")))
    extension.feed(
        encode_recent_events(
            make_event("bridge.reset"), *make_run("a", "aouda"), make_run_completed("a"), make_event("bridge.caught_up")
        )
    )
    extension.viewer.wait_until_shown(("Aouda", "done"))


def test_log_history_joins_live_events_without_gap_or_duplicate(environment):
    only_in_log, in_both, only_live = (
        encode_recent_events(*make_run("a", "aouda")),
        encode_recent_events(make_tool_started("a", "t", "view")),
        encode_recent_events(make_tool_started("a", "u", "view")),
    )
    environment.write_log(only_in_log + in_both + only_live[:40])
    history_marker = make_event("bridge.history", firstEventId=json.loads(in_both)["id"])
    assert (
        FakeExtension(
            environment, encode_recent_events(history_marker) + in_both + only_live + only_live
        ).viewer.find_card("Aouda")["toolCalls"]
        == 2
    )


def test_sidecar_log_and_store_contain_no_prompt_command_or_token(viewer, environment):
    viewer.server.feed(
        encode_recent_events(
            *make_run("b", "aouda", "SECRET", prompt="SECRET"), make_tool_started("b", "t", "bash", command="SECRET")
        )
        + b"SECRET\n"
    )
    viewer.server.shut_down()
    stored_bytes = (environment.data_directory / "log/sidecar.log").read_bytes() + environment.store_path.read_bytes()
    assert b"sidecar.ended" in stored_bytes and b"instance-b" in stored_bytes
    assert b"SECRET" not in stored_bytes and viewer.server.url.partition("=")[2].encode() not in stored_bytes
