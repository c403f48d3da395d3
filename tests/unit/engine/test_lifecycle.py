"""When a run is working, when it has ended, and what then needs the user's attention."""

import pytest

from tests.support.builders import (
    make_event,
    make_pause,
    make_permission_request,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shutdown,
    make_spawn,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import build_stage

TURN_START, RUN_A = (
    [make_prompt(None, "Dive."), make_turn_start()],
    [*make_run("a", "aouda"), make_reply(None, "Begun.")],
)
RESUME, LATER_EVENTS = (
    make_event("session.resume", sessionWasActive=False),
    [make_pause(10), make_event("session.title_changed", title="T")],
)
RUN_FAILED = make_event("subagent.failed", "a", toolCallId="a", error="No model")
ORPHANED_REQUEST = [
    *RUN_A,
    make_permission_request("a", "r", "make"),
    make_run_completed("a", cancelled=True, durationMs=1),
]


def make_host_check(**data):
    return make_event("bridge.check", **data)


def make_task_check(status):
    return make_host_check(tasks=[{"toolCallId": "a", "status": status}])


def make_explore_started(**data):
    return make_event("subagent.started", "a", toolCallId="a", agentName="explore", agentDisplayName="Explore", **data)


def build_first_card(*events):
    return build_stage(*events).cards("instance")[0]


STATUS_CASES = {
    "an answer with no end event": ([*RUN_A, make_reply("a", "Done."), *LATER_EVENTS], "idle done"),
    "an answer that calls a tool": (
        [*RUN_A, make_event("assistant.message", "a", toolRequests=[{}]), *LATER_EVENTS],
        "idle working",
    ),
    "a part of an answer": (
        [*RUN_A, make_event("assistant.message", "a", chunkCount=2), *LATER_EVENTS],
        "idle working",
    ),
    "a request after an answer": (
        [*RUN_A, make_reply("a", "Done."), make_permission_request("a", "r", "make"), *LATER_EVENTS],
        "idle waiting",
    ),
    "a request before an answer": (
        [*RUN_A, make_permission_request("a", "r", "make"), make_reply("a", "Done."), *LATER_EVENTS],
        "idle waiting",
    ),
    "a call's end with no id": (
        [*RUN_A, make_permission_request("a", "r", "make"), make_tool_completed("a", None)],
        "idle waiting",
    ),
    "a call that outlives a resume": (
        [*RUN_A, make_tool_started("a", "t", "bash"), RESUME, make_tool_completed("a", "t")],
        "idle working",
    ),
    "a call that a resume fails": (
        [*RUN_A, make_tool_started("a", "t", "bash"), RESUME, make_tool_completed("a", "t", False)],
        "idle interrupted",
    ),
    "an inferred end that the host corrects": ([*RUN_A, RESUME, make_task_check("completed")], "idle done"),
    "an unlisted child of a live run": (
        [*RUN_A, *make_run("b", spawned_by="a"), make_task_check("running")],
        "idle working working",
    ),
    "an unlisted child of an ended run": (
        [*RUN_A, *make_run("b", spawned_by="a"), make_task_check("completed")],
        "idle done interrupted",
    ),
    "an empty host check": ([*RUN_A, *TURN_START, make_host_check()], "working working"),
    "a prompt after a shutdown": ([*TURN_START, make_shutdown(1000), *TURN_START], "working"),
    "a run's prompt after a shutdown": (
        [*RUN_A, make_run_completed("a"), make_shutdown(1000), make_prompt("a", "More")],
        "ended working",
    ),
    "a start event with the mode sync": (
        [make_spawn("a"), make_explore_started(executionMode="sync"), make_tool_completed(None, "a")],
        "working done",
    ),
    "a stopped run's dialog when idle": ([*ORPHANED_REQUEST, make_event("session.idle")], "waiting cancelled"),
    "a stopped run's dialog after a resume": ([*ORPHANED_REQUEST, RESUME], "idle cancelled"),
}


@pytest.mark.parametrize("name", STATUS_CASES)
def test_main_agent_state_and_run_statuses(name):
    events, expected = STATUS_CASES[name]
    stage = build_stage(*events)
    assert [stage.session()["state"], *(card["status"] for card in stage.cards("instance"))] == expected.split()


def test_late_outcome_does_not_change_the_end_time():
    late_card = build_first_card(*RUN_A, make_run_completed("a"), make_pause(60), RUN_FAILED)
    assert (late_card["status"], late_card["endedAt"]) == (
        "failed",
        build_first_card(*RUN_A, make_run_completed("a"))["endedAt"],
    )


def test_call_open_at_the_end_is_unfinished():
    calls = build_stage(*RUN_A, make_tool_started("a", "t", "view", path="x.py"), RUN_FAILED).details("instance-a")[
        "calls"
    ]
    assert [(call["label"], call["outcome"]) for call in calls] == [("x.py", "unfinished")]


def test_reverted_end_clears_the_turn_interruption():
    scenarios = [*TURN_START, RESUME], [*TURN_START, RESUME, make_host_check(mainAtWork=True)]
    assert [build_stage(*events).queries.build_overview().turns[0].interruption for events in scenarios] == [
        ("interrupted", None),
        None,
    ]


def test_model_of_a_reply_overrides_start_and_tool_events():
    assert build_first_card(make_explore_started(model="first"))["model"] == "first"
    answer = make_event("assistant.message", "a", model="second", toolRequests=[{}])
    call = make_event("tool.execution_complete", "a", toolCallId="t", success=True, model="first")
    assert build_first_card(make_explore_started(model="first"), answer, call)["model"] == "second"


def test_run_keeps_its_last_32_prompts():
    prompts = (
        build_stage(*RUN_A, *(make_prompt("a", str(index)) for index in range(40)))
        .queries.get_run_record("instance-a")
        .prompt_receipts
    )
    assert [prompt.text_hash for prompt in prompts] == [hash(str(index)) for index in range(8, 40)]


@pytest.mark.parametrize(
    ("permission", "expected_label"),
    [
        ({"kind": "mcp", "toolName": "deploy"}, "Allow mcp: deploy"),
        ({"kind": "powershell", "fullCommandText": "dir"}, "Run: dir"),
        ({"kind": "url", "url": "https://example.test"}, "Open: https://example.test"),
        ({"kind": "memory", "fact": "Use teal"}, "Remember: Use teal"),
    ],
)
def test_permission_label_names_its_subject(permission, expected_label):
    assert (
        build_first_card(*RUN_A, make_event("permission.requested", "a", requestId="r", permissionRequest=permission))[
            "waitingFor"
        ]
        == expected_label
    )


def test_finished_turn_needs_attention_only_without_live_runs():
    def list_needs(*events):
        return [(need["kind"], need["text"]) for need in build_stage(*TURN_START, *events).session()["needs"]]

    assert list_needs(*RUN_A) == list_needs(make_event("abort")) == []
    assert list_needs(*RUN_A, make_run_completed("a"), make_turn_start(), make_reply(None, "Done.")) == [
        ("turn", "Done.")
    ]


def test_summary_counts_the_waiting_main_agent():
    summary = build_stage(
        *TURN_START,
        *RUN_A,
        *make_run("b"),
        make_permission_request("a", "r", "make"),
        make_permission_request(None, "s", "make"),
    ).queries.build_summary()
    assert (summary.waiting_count, summary.working_count, summary.has_failures) == (2, 1, False)


@pytest.mark.parametrize(
    ("last_events", "expected_text"), [([], "It ended in the middle of its work"), ([make_reply(None, "Ok.")], None)]
)
def test_exit_during_work_is_an_abnormal_end(last_events, expected_text):
    (stage := build_stage(*TURN_START, *last_events)).reducer.end_session()
    summary = stage.queries.build_summary()
    assert (summary.abnormal_end and summary.abnormal_end["text"], summary.has_failures) == (
        expected_text,
        bool(expected_text),
    )


def test_concatenated_logs_start_at_the_first_session():
    assert (
        build_stage(make_session_start(), make_pause(60), make_session_start(session="next"))
        .queries.build_summary()
        .started_at
        == build_stage(make_session_start()).queries.build_summary().started_at
    )


def test_card_inherits_the_task_and_failure_count_of_folded_runs():
    first = [*make_run("a", "aouda", "Aouda: Gauge"), RUN_FAILED]
    assert [card["foldedFailures"] for card in build_stage(*first).cards()] == [0]
    [card] = build_stage(*first, *make_run("b", "aouda"), make_run_completed("b"), *make_run("c", "aouda")).cards()
    assert (card["taskSummary"], card["foldedFailures"]) == ("Gauge", 1)
