"""The details of a card and the transcript describe each tool call in the same way."""

import pytest

from avatar_bridge import Stage
from avatar_bridge.review.pagination import TranscriptRange, build_transcript_page
from avatar_bridge.review.reader import AvailableEvents, TranscriptReader
from tests.support.builders import (
    encode_log,
    make_event,
    make_prompt,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import SAMPLE_ROSTER, build_stage, decode_events
from tests.support.environment import RECORDINGS, get_recording_name, read_recording

RUN_ID = "instance-a"
RUN_START = [make_session_start("/work"), *make_run("a")]


def replay_log(log):
    stage = Stage(SAMPLE_ROSTER)
    stage.apply(decode_events(log))
    return stage


def read_transcript(stage, instance_id, log):
    context = stage.queries.get_run_context(instance_id)
    reader = TranscriptReader(context, None)
    reader.read_new_events(AvailableEvents(log))
    transcript = build_transcript_page(reader, TranscriptRange(), "", is_live=context.is_live, shift_seconds=0)
    for call in transcript["calls"]:  # as the hub does, replace the id of a run with its name
        if call["activity"] == "delegating" and (run := stage.queries.get_run_record(call["label"])):
            call["label"] = run.name
    return transcript


def list_calls(*events):
    """Return the label, outcome and failure of each call of the run, after asserting that both views agree."""
    log = encode_log([*RUN_START, *events])
    stage = replay_log(log)
    calls = stage.details(RUN_ID)["calls"]
    assert read_transcript(stage, RUN_ID, log)["calls"] == calls
    return [(call["label"], call["outcome"], call["failure"]) for call in calls]


def make_result(owner, call_id, content):
    return make_event("tool.execution_complete", owner, toolCallId=call_id, result={"content": content})


def make_background_command(exit_status):
    return [
        make_tool_started("a", "t", "bash", command="make"),
        make_result("a", "t", "<command started in background with shellId: 7>"),
        make_tool_started("a", "r", "read_bash", shellId="7"),
        make_result("a", "r", f"no rule\n<shellId: 7 completed with exit code {exit_status}>"),
    ]


def test_failed_background_command_fails_both_its_calls():
    assert list_calls(*make_background_command(2)) == [("make", "failed", "exit status 2: no rule")] * 2


def test_shell_reader_is_labelled_with_the_command():
    assert list_calls(*make_background_command(0)) == [("make", "ok", None)] * 2


def test_reader_of_an_unknown_shell_is_labelled_with_its_tool():
    assert list_calls(make_tool_started("a", "r", "read_bash", shellId="7")) == [("read_bash", "open", None)]


def test_failure_has_the_last_output_lines():
    calls = list_calls(*make_shell_call("a", "t", "make", 1, "one\ntwo\nthree\nfour"))
    assert calls == [("make", "failed", "exit status 1: two ↵ three ↵ four")]


def test_patch_is_labelled_with_all_its_files():
    patch = "*** Update File: /work/a.py\n@@\n+a\n*** Update File: /work/b.py\n@@\n+b\n*** End Patch"
    calls = list_calls(make_tool_started("a", "t", "apply_patch", input=patch), make_tool_completed("a", "t"))
    assert calls == [("a.py, b.py", "ok", None)]


@pytest.mark.parametrize(
    "restart_events",
    [
        [make_run_completed("a"), make_turn_start("a")],
        [make_event("subagent.failed", toolCallId="a"), make_turn_start("a")],
        [make_event("abort", "a"), make_turn_start("a")],
        [make_event("session.resume"), make_prompt("a", "Continue.")],
    ],
    ids=["completed", "failed in an event of the main agent", "aborted", "crashed"],
)
def test_call_open_at_the_end_stays_unfinished_after_a_restart(restart_events):
    calls = list_calls(make_tool_started("a", "t", "bash", command="make"), *restart_events)
    assert calls == [("make", "unfinished", None)]


@pytest.mark.parametrize(
    ("result", "expected_status", "expected_kinds"),
    [
        ("The background is blue now.", "done", ["prompt", "answer"]),
        ("The job was moved to background threads.", "done", ["prompt", "answer"]),
        ("Agent moved to background (agent_id: x). Use read_agent.", "working", ["prompt"]),
        ("Agent started in background with agent_id: x. Use read_agent.", "working", ["prompt"]),
    ],
)
def test_spawn_result_is_the_answer_unless_it_is_a_background_notice(result, expected_status, expected_kinds):
    log = encode_log([*make_run("a", mode="sync"), make_result(None, "a", result)])
    stage = replay_log(log)
    assert stage.cards()[0]["status"] == expected_status
    assert [message["kind"] for message in read_transcript(stage, RUN_ID, log)["messages"]] == expected_kinds


@pytest.mark.parametrize("name", list(map(get_recording_name, RECORDINGS)))
def test_details_and_transcript_agree_on_every_recorded_call(name):
    log = read_recording(name)
    stage = replay_log(log)
    for instance_id in ["", *(card["instanceId"] for card in stage.cards("instance"))]:
        expected_calls = stage.queries.get_retained_details(instance_id).calls
        assert read_transcript(stage, instance_id, log)["calls"] == expected_calls


def test_truncated_failure_output_contains_no_part_of_a_credential():
    output = f"ghp_{'a1B2' * 9} {'x' * 280}"
    stage = build_stage(*make_run("a", "aouda"), *make_shell_call("a", "t", "deploy", 1, output))
    [call] = stage.details("instance-a")["calls"]
    assert "[redacted]" in call["failure"] and "a1B2" not in call["failure"]
