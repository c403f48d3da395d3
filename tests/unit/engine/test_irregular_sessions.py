"""Usage, statuses and durations after crashes, resumes, host checks and wrong timestamps."""

import json

import pytest

from avatar_bridge import Stage
from tests.support.builders import (
    encode_log,
    make_call_usage,
    make_event,
    make_metrics,
    make_pause,
    make_permission_request,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_shutdown,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import SAMPLE_ROSTER, build_stage, decode_events
from tests.support.environment import read_recording

TURN_START = [make_event("user.message", content="Dive."), make_turn_start()]
RUN_A, RUN_B = (
    [*make_run("a", "aouda"), make_reply(None, "Begun.")],
    [*make_run("b", "ned-land"), make_reply(None, "Begun.")],
)
RESUME = make_event("session.resume", sessionWasActive=False)
RUNNING_TASK = {"toolCallId": "a", "status": "running"}


def make_host_check(**data):
    return make_event("bridge.check", **data)


def build_first_card(*events):
    return build_stage(*events).cards("instance")[0]


def list_statuses(*events):
    stage = build_stage(*events)
    return [stage.session()["state"], *(card["status"] for card in stage.cards("instance"))]


def build_totals(*events):
    return build_stage(*events).session()["totals"]


def list_shutdown_token_counts(content):
    statements = [
        event["data"]["modelMetrics"]
        for event in map(json.loads, content.splitlines())
        if event["type"] == "session.shutdown"
    ]
    return [
        sum(metrics["usage"]["inputTokens"] + metrics["usage"]["outputTokens"] for metrics in values.values())
        for values in statements
    ]


@pytest.mark.parametrize(
    ("name", "aggregate"),
    [("1.0.65-resume", sum), ("1.0.66-resume", max), ("1.0.65-then-1.0.102", lambda values: values[-1])],
)
def test_shutdown_usage_is_cumulative_from_version_1_0_66(name, aggregate):
    content = read_recording(name, "resumes")
    (stage := Stage()).apply(decode_events(content))
    assert len(statements := list_shutdown_token_counts(content)) > 1
    assert stage.session()["totals"]["tokens"] == aggregate(statements)


def test_old_session_resumed_by_a_later_version_has_cumulative_usage():
    resume_event = make_event("session.resume", sessionLimits=None)
    assert (
        build_totals(make_session_start(version="1.0.48"), make_shutdown(1000), resume_event, make_shutdown(3000))[
            "tokens"
        ]
        == 3000
    )


def test_usage_of_concatenated_logs_is_summed():
    assert (
        build_totals(
            make_session_start(), make_shutdown(1000, 1), make_session_start(session="next"), make_shutdown(2000, 2)
        )["credits"]
        == 3
    )


def test_host_total_replaces_the_count_and_later_calls_add_to_it():
    statements = make_metrics(5000, 5) | {
        "agentMetrics": {"main": make_metrics(3000, 3), "instance-a": make_metrics(2000, 2)}
    }
    call = make_event("assistant.usage", "a", **make_call_usage(1000, 1))
    stage = build_stage(*RUN_A, call, make_host_check(usage=statements), call)
    assert [stage.cards()[0][key] for key in ("tokens", "credits")] == [3000, 3]
    assert [stage.session()["totals"][key] for key in ("tokens", "main")] == [6000, {"tokens": 3000, "credits": 3}]


def test_unknown_run_usage_is_not_attributed_to_the_main_agent():
    events = [
        make_session_start(version="1.0.78"),
        *TURN_START,
        *RUN_A,
        make_reply("a", "Done."),
        make_run_completed("a", totalTokens=1000),
    ]
    assert [build_totals(*events)[key] for key in ("tokens", "partial")] == [1000, True]
    final_totals = build_totals(*events, make_shutdown(5000, 4))
    assert (final_totals["main"], final_totals["unattributed"], final_totals["partial"]) == (
        {"tokens": 4000, "credits": None},
        {"tokens": None, "credits": 4},
        False,
    )


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([*RUN_A, RESUME], ["idle", "interrupted"]),
        ([*RUN_A, RESUME, make_host_check(tasks=[])], ["idle", "interrupted"]),
        ([*RUN_A, RESUME, make_host_check(tasks=[RUNNING_TASK])], ["idle", "working"]),
        (
            [
                *RUN_A,
                make_permission_request("a", "r", "ls"),
                RESUME,
                make_host_check(tasks=[RUNNING_TASK], permissions=["r"]),
            ],
            ["idle", "waiting"],
        ),
        (
            [*RUN_A, make_permission_request("a", "r", "ls"), RESUME, make_host_check(tasks=[], permissions=["r"])],
            ["idle", "interrupted"],
        ),
        (
            [*RUN_A, make_permission_request("a", "r", "ls"), make_host_check(tasks=[RUNNING_TASK], permissions=[])],
            ["idle", "working"],
        ),
        ([*RUN_A, *make_shell_call("a", "t", "make")[:1], RESUME, make_tool_completed("a", "t")], ["idle", "working"]),
        ([*RUN_A, make_run_completed("a"), make_run_completed("a", cancelled=True, durationMs=5)], ["idle", "done"]),
        (
            [*RUN_A, make_run_completed("a"), make_prompt("a", "More."), make_run_completed("a", cancelled=True)],
            ["idle", "cancelled"],
        ),
        ([*RUN_A, RESUME, make_run_completed("a", cancelled=True)], ["idle", "interrupted"]),
        ([*RUN_A, RESUME, make_run_completed("a", cancelled=True, durationMs=5)], ["idle", "cancelled"]),
        ([*RUN_A, RESUME, make_event("abort", "a"), make_run_completed("a")], ["idle", "cancelled"]),
        (
            [
                *RUN_A,
                make_permission_request("a", "r", "ls"),
                RESUME,
                make_event("permission.completed", "a", requestId="r"),
            ],
            ["idle", "working"],
        ),
        (
            [*RUN_A, *make_run("b", spawned_by="a", mode="sync"), make_event("subagent.failed", "a", toolCallId="a")],
            ["idle", "failed", "cancelled"],
        ),
        ([*RUN_A, make_host_check(tasks=[])], ["idle", "interrupted"]),
        ([*RUN_A, make_host_check(tasks=[RUNNING_TASK | {"status": "idle"}])], ["idle", "done"]),
        (
            [*RUN_A, make_run_completed("a"), make_host_check(tasks=[RUNNING_TASK | {"status": "cancelled"}])],
            ["idle", "done"],
        ),
        (
            [
                *RUN_A,
                make_event("abort", "a"),
                make_run_completed("a"),
                make_host_check(tasks=[RUNNING_TASK | {"status": "idle"}]),
            ],
            ["idle", "cancelled"],
        ),
        (
            [*RUN_A, *make_run("b", spawned_by="a"), make_run_completed("a", cancelled=True)],
            ["idle", "cancelled", "cancelled"],
        ),
        (
            [
                *RUN_A,
                make_permission_request("a", "r", "ls"),
                make_run_completed("a", cancelled=True),
                make_event("session.idle"),
            ],
            ["waiting", "cancelled"],
        ),
        (
            [
                *RUN_A,
                make_permission_request("a", "r", "ls"),
                make_run_completed("a", cancelled=True),
                make_event("permission.completed", "a", requestId="r"),
            ],
            ["idle", "cancelled"],
        ),
        ([*RUN_A, make_reply("a", "Done."), make_pause(9), make_turn_start()], ["working", "done"]),
        (
            [*RUN_A, make_reply("a", "Done."), make_turn_start("a"), make_pause(9), make_turn_start()],
            ["working", "working"],
        ),
        (
            [*TURN_START, make_tool_started(None, "q", "ask_user"), RESUME, make_host_check(mainAtWork=True)],
            ["waiting"],
        ),
        ([*TURN_START, make_tool_started(None, "q", "ask_user"), RESUME, make_host_check(mainAtWork=False)], ["idle"]),
        ([*TURN_START, make_event("session.task_complete", success=False)], ["working"]),
    ],
)
def test_statuses_after_resumes_cancellations_and_host_checks(events, expected):
    assert list_statuses(*events) == expected


def test_sync_run_moved_to_the_background_stays_working():
    moved_event = make_event(
        "tool.execution_complete", toolCallId="a", result={"content": "Agent moved to background (agent_id: x)"}
    )
    assert build_first_card(*make_run("a", mode="sync"), moved_event)["status"] == "working"


def test_reverted_end_keeps_the_open_call_and_the_worked_time():
    events = [
        *RUN_A,
        make_tool_started("a", "t", "bash", command="make"),
        make_pause(60),
        RESUME,
        make_host_check(tasks=[RUNNING_TASK]),
        make_pause(40),
    ]
    assert build_first_card(*events)["activityLabel"] == "make"
    assert build_first_card(*events, make_run_completed("a"))["workedSeconds"] == pytest.approx(100, abs=1)


def test_downtime_after_a_crash_is_neither_work_nor_wait():
    stage = build_stage(
        *RUN_A,
        make_permission_request("a", "r", "ls"),
        make_pause(9 * 3600),
        RESUME,
        *TURN_START,
        make_run_completed("a", cancelled=True),
    )
    assert stage.cards()[0]["workedSeconds"] < 1
    spans = stage.timeline()[1]["spans"]
    assert "waiting" in [kind for *_, kind in spans]
    assert max(end - start for start, end, _ in spans) < 1


def test_mcp_request_is_attributed_to_a_late_caller_unless_ambiguous():
    question = make_event("elicitation.requested", requestId="r", elicitationSource="charts", message="Port?")
    assert list_statuses(*RUN_A, *RUN_B, question, make_tool_started("b", "t", "charts-plot")) == [
        "idle",
        "working",
        "waiting",
    ]
    two_calls = [make_tool_started("a", "s", "charts-plot"), make_tool_started("b", "t", "charts-plot")]
    assert list_statuses(*RUN_A, *RUN_B, *two_calls, question) == ["waiting", "working", "working"]


@pytest.mark.parametrize("year", ["2999-12", "2091-12", "1999-12", "2027-06"])
@pytest.mark.parametrize("line_index", [2, 4, 5])
def test_one_wrong_timestamp_changes_no_duration(year, line_index):
    lines = encode_log([make_session_start(), *RUN_A, make_turn_start("a"), make_run_completed("a")]).splitlines(
        keepends=True
    )
    lines[line_index] = lines[line_index].replace(b"2026-12", year.encode())
    (stage := Stage(SAMPLE_ROSTER)).apply(decode_events(b"".join(lines)))
    assert stage.cards()[0]["workedSeconds"] < 1
    assert stage.session()["lastEventAt"].startswith("2026")


@pytest.mark.parametrize(
    ("result_fields", "expected_failure"),
    [
        ({"toolTelemetry": {"metrics": {"exit_code": 2}}}, "exit status 2"),
        ({"result": {"content": "no\n<exited with exit code 127>"}}, "exit status 127: no"),
        ({"result": {"content": "no\n<shellId: 4 completed with exit code 1>"}}, "exit status 1: no"),
        ({"result": {"content": "exit code 1>\n<shellId: 4 completed with exit code 0>"}}, None),
    ],
)
def test_exit_status_is_read_in_the_format_of_each_version(result_fields, expected_failure):
    stage = build_stage(
        *RUN_A,
        make_tool_started("a", "t", "bash", command="make"),
        make_event("tool.execution_complete", "a", toolCallId="t", **result_fields),
    )
    assert stage.details("instance-a")["calls"][0]["failure"] == expected_failure


def test_main_agent_name_follows_a_selection_immediately():
    assert build_stage(make_event("subagent.selected", agentName="tester")).session()["agentName"] == "tester"


def test_truncated_path_keeps_its_end():
    permission = {"kind": "write", "fileName": "/elsewhere/" + "folder/" * 60 + "depth.py"}
    assert build_first_card(
        *RUN_A, make_event("permission.requested", "a", requestId="r", permissionRequest=permission)
    )["waitingFor"].endswith("/depth.py")


def test_reported_run_tokens_are_not_added_to_a_total_that_includes_them():
    assert (
        build_totals(*RUN_A, make_host_check(usage=make_metrics(4000)), make_run_completed("a", totalTokens=1000))[
            "tokens"
        ]
        == 4000
    )
