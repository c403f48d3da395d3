"""What the session waits for, which turn a reply belongs to, and the time worked."""

import pytest

from tests.support.builders import (
    make_event,
    make_pause,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_shell_call,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import build_stage

TURN_START = [make_prompt(None, "Build it."), make_turn_start()]


def make_background_command(owner=None, mode="background"):
    result = {"content": f"<command started in {mode} with shellId: 7>"}
    return [
        make_tool_started(owner, "t", "bash", command="make"),
        make_event("tool.execution_complete", owner, toolCallId="t", success=True, result=result),
    ]


def make_permission_request(owner, call_id):
    request = {"kind": "shell", "toolCallId": call_id}
    return make_event("permission.requested", owner, requestId="r", permissionRequest=request)


def get_need_kinds(*events):
    return [need["kind"] for need in build_stage(*events).session()["needs"]]


@pytest.mark.parametrize(
    "ending",
    [
        [make_event("system.notification", kind={"type": "shell_completed", "shellId": "7"})],
        [make_event("session.idle")],
        [make_event("bridge.check", shells=[])],
        [
            make_turn_start(),
            make_tool_started(None, "u", "stop_bash", shellId="7"),
            make_tool_completed(None, "u"),
            make_reply(None, "Stopped."),
        ],
        [
            make_turn_start(),
            make_tool_started(None, "u", "read_bash", shellId="7"),
            make_tool_completed(None, "u"),
            make_reply(None, "Built."),
        ],
        [make_event("session.resume"), *TURN_START, make_reply(None, "Again.")],
    ],
)
def test_turn_is_not_the_users_until_the_background_command_ends(ending):
    events = [*TURN_START, *make_background_command(), make_reply(None, "Started.")]
    assert (get_need_kinds(*events), get_need_kinds(*events, *ending)) == ([], ["turn"])


def test_detached_command_does_not_delay_the_users_turn():
    assert get_need_kinds(
        *TURN_START, *make_background_command(mode="detached background"), make_reply(None, "Up.")
    ) == ["turn"]


def test_background_command_of_a_run_counts_only_where_its_end_can_be_seen():
    events = [
        *TURN_START,
        *make_run("a"),
        *make_background_command("a"),
        make_run_completed("a"),
        make_reply(None, "Started."),
    ]
    assert get_need_kinds(*events) == ["turn"]
    assert get_need_kinds(make_event("bridge.check", shells=[]), *events) == []
    assert get_need_kinds(*events, make_event("bridge.check", mainAtWork=False, shells=["7"])) == []


def test_scheduled_prompt_starts_its_own_turn():
    scheduled = make_event("user.message", content="[Scheduled prompt #1]\nCheck CI", source="schedule-1")
    stage = build_stage(
        *TURN_START, make_reply(None, "Built."), scheduled, make_turn_start(), make_reply(None, "CI is green.")
    )
    assert [turn.summary for turn in stage.queries.build_overview().turns] == ["Built.", "CI is green."]
    assert stage.session()["title"] == "Build it."


def test_reply_to_a_system_prompt_does_not_replace_the_summary():
    notice = make_event("user.message", content="A run was stopped.", source="system")
    stage = build_stage(*TURN_START, make_reply(None, "Built."), notice, make_turn_start(), make_reply(None, "Noted."))
    assert [turn.summary for turn in stage.queries.build_overview().turns] == ["Built.\n\nNoted."]


@pytest.mark.parametrize("next_event", [make_turn_start(), make_prompt(None, "More.")])
def test_permission_without_a_logged_answer_ends_at_the_next_step(next_event):
    events = [*TURN_START, make_tool_started(None, "t", "bash", command="git init"), make_permission_request(None, "t")]
    assert build_stage(*events).session()["state"] == "waiting"
    session = build_stage(*events, next_event).session()
    assert (session["state"], session["activity"], session["needs"]) == ("working", "thinking", [])


def test_permission_that_precedes_its_turn_start_stays_open():
    assert get_need_kinds(*make_run("a"), make_permission_request("a", "t"), make_turn_start("a"), *TURN_START) == [
        "request"
    ]


@pytest.mark.parametrize(
    ("steps", "expected_seconds"),
    [((-3600, 0), 90), ((-20, 0), 90), ((-3600, 3600), 90), ((3600, -3600), 90), ((-3600, -60), 90), ((-1, 1), 90)],
    ids=["an hour", "seconds", "one event early", "one event late", "twice", "out of order"],
)
def test_clock_that_steps_back_keeps_the_time_worked(steps, expected_seconds):
    first, second = map(make_pause, steps)
    events = [
        *make_run("a"),
        make_pause(60),
        *make_shell_call("a", "t", "ls"),
        first,
        make_turn_start("a"),
        second,
        make_turn_start("a"),
        make_pause(30),
    ]
    [card] = build_stage(*events, make_run_completed("a")).cards()
    assert card["workedSeconds"] == pytest.approx(expected_seconds, abs=1)


def test_large_paste_is_described_without_its_path():
    stage = build_stage(
        make_prompt(None, 'Fix <pasted_content file="/home/dev/paste-1.txt" size="68.8 KB" lines="4401" />')
    )
    expected = "Fix (pasted text, 68.8 KB)"
    assert (stage.session()["title"], stage.queries.build_overview().turns[0].prompt) == (expected, expected)
