"""Which turn a run or a reply belongs to, and the decisions of a turn."""

import pytest

from tests.support.builders import (
    make_event,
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

FIRST_TURN = [
    make_prompt(None, "Fix it."),
    *make_run("a", "aouda"),
    make_reply(None, "Aouda is on it."),
    make_run_completed("a"),
    make_turn_start(),
]
SUMMARY_REPLY = make_event("assistant.message", content="Fixed.", toolRequests=[{}])
SCRIBE_RUN = make_run("s", "scribe")


@pytest.mark.parametrize(
    ("events", "summary"),
    [
        (
            [
                *SCRIBE_RUN,
                make_reply(None, "Fixed."),
                make_run_completed("s"),
                make_turn_start(),
                make_reply(None, "Scribe is done."),
            ],
            "Fixed.",
        ),
        (
            [
                *SCRIBE_RUN,
                make_run_completed("s"),
                make_reply(None, "Fixed."),
                make_turn_start(),
                make_reply(None, "Scribe is done."),
            ],
            "Fixed.",
        ),
        (
            [
                SUMMARY_REPLY,
                *SCRIBE_RUN,
                make_reply(None, "Logging."),
                make_run_completed("s"),
                make_turn_start(),
                make_reply(None, "Ok."),
            ],
            "Fixed.\n\nLogging.",
        ),
        ([*SCRIBE_RUN, make_run_completed("s"), make_reply(None, "Fixed, and logged.")], "Fixed, and logged."),
        (
            [
                *SCRIBE_RUN,
                make_reply(None, "Fixed."),
                make_run_completed("s"),
                make_turn_start(),
                *make_shell_call(None, "t", "make"),
                make_reply(None, "It broke."),
            ],
            "It broke.",
        ),
        (
            [
                *SCRIBE_RUN,
                *make_run("b", "ned-land"),
                make_reply(None, "Half."),
                make_run_completed("b"),
                make_run_completed("s"),
                make_turn_start(),
                make_reply(None, "All."),
            ],
            "All.",
        ),
    ],
    ids=[
        "Scribe ends after the summary",
        "Scribe ends before the summary",
        "summary in the spawning reply",
        "sync Scribe",
        "further tool call",
        "a member ends too",
    ],
)
def test_acknowledgement_of_scribe_does_not_replace_the_summary(events, summary):
    stage = build_stage(*FIRST_TURN, *events)
    assert stage.queries.build_overview().turns[-1].summary == summary
    assert summary.endswith(stage.session()["lastReply"])


def test_run_belongs_to_each_turn_that_prompted_it():
    later_events = [
        make_prompt(None, "More."),
        make_prompt("a", "Add a label."),
        *make_run("c", "scout", spawned_by="b"),
    ]
    turns = build_stage(*FIRST_TURN, *make_run("b", "ned-land"), *later_events).queries.build_overview().turns
    assert [(turn.prompt, [run.name for run in turn.runs]) for turn in turns] == [
        ("Fix it.", ["Aouda", "Ned Land", "scout"]),
        ("More.", ["Aouda"]),
    ]


INBOX_PATH = ".squad/decisions/inbox/aouda-use-svg.md"
DECISION_TEXT = "### 2026-12-01: Draw in SVG\nIt scales."
PATCH = f"*** Begin Patch\n*** Add File: {INBOX_PATH}\n+# Draw in SVG\n+It scales.\n*** End Patch"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("squad_state-squad_decide", {"author": "aouda", "summary": "Draw in SVG", "body": "It scales."}),
        ("squad_state-squad_state_write", {"key": "decisions/inbox/aouda-svg.md", "content": DECISION_TEXT}),
        ("create", {"path": INBOX_PATH.replace("/", "\\"), "file_text": DECISION_TEXT}),
        ("apply_patch", {"input": PATCH}),
        ("bash", {"command": f"mkdir -p x && cat > {INBOX_PATH} <<'EOF'\n{DECISION_TEXT}\nEOF\nls"}),
    ],
)
def test_decision_is_extracted_from_each_tool(name, arguments):
    def list_decisions(success):
        stage = build_stage(
            *FIRST_TURN, make_tool_started("a", "t", name, **arguments), make_tool_completed("a", "t", success)
        )
        return [(decision.name, decision.title, decision.text) for decision in stage.queries.build_overview().decisions]

    assert (list_decisions(True), list_decisions(False)) == ([("Aouda", "Draw in SVG", "It scales.")], [])


def test_merging_the_inbox_records_no_decision():
    merge_events = make_shell_call("a", "t", f"cat {INBOX_PATH} >> .squad/decisions.md && rm {INBOX_PATH}")
    delete_events = [
        make_tool_started("a", "p", "apply_patch", input=f"*** Delete File: {INBOX_PATH}\n"),
        make_tool_completed("a", "p"),
    ]
    assert build_stage(*FIRST_TURN, *merge_events, *delete_events).queries.build_overview().decisions == []


def test_mcp_call_label_is_its_main_argument_without_secrets():
    def get_label(name, **arguments):
        return build_stage(*make_run("a"), make_tool_started("a", "t", name, **arguments)).cards()[0]["activityLabel"]

    assert get_label("squad_state-squad_decide", author="aouda", summary="Draw in SVG") == "Draw in SVG"
    assert get_label("mail-send", api_token="hush", recipient="crew") == "crew"
    assert get_label("tracker-close", number=12) == "number: 12"


@pytest.mark.parametrize("ends_first", [False, True])
def test_background_result_belongs_to_its_own_turn(ends_first):
    later_events = [make_run_completed("a"), make_reply(None, "8080.")]
    if not ends_first:
        later_events.reverse()
    stage = build_stage(
        *FIRST_TURN[:-2], make_prompt(None, "Which port?"), *later_events, make_turn_start(), make_reply(None, "Fixed.")
    )
    assert [turn.summary for turn in stage.queries.build_overview().turns] == ["Fixed.", "8080."]


def test_two_decisions_with_one_title_are_both_recorded():
    calls = [
        (make_tool_started("a", body, "squad_decide", summary="Database", body=body), make_tool_completed("a", body))
        for body in "xy"
    ]
    assert [
        decision.text for decision in build_stage(*FIRST_TURN, *calls[0], *calls[1]).queries.build_overview().decisions
    ] == [
        "x",
        "y",
    ]


def test_call_lost_in_a_crash_is_not_the_current_activity():
    crash = [make_turn_start(), make_tool_started(None, "t", "bash", command="make"), make_event("session.resume")]
    stage = build_stage(
        *crash, make_event("bridge.check", mainAtWork=True), make_prompt(None, "Go on."), make_turn_start()
    )
    assert stage.session()["activity"] == "thinking"


def test_run_reply_and_thinking_call_leave_the_summary_unchanged():
    assert (
        build_stage(*FIRST_TURN, make_reply(None, "Fixed."), make_reply("a", "Mine."))
        .queries.build_overview()
        .turns[0]
        .summary
        == "Fixed."
    )
    thinking_events = [
        make_turn_start(),
        make_tool_started(None, "t", "report_intent", intent="Wrap up"),
        make_tool_completed(None, "t"),
    ]
    events = [
        *FIRST_TURN,
        *SCRIBE_RUN,
        make_reply(None, "Fixed."),
        make_run_completed("s"),
        *thinking_events,
        make_reply(None, "Scribe is done."),
    ]
    assert build_stage(*events).queries.build_overview().turns[0].summary == "Fixed."


def test_reply_after_reactivation_without_result_extends_the_summary():
    stage = build_stage(
        *FIRST_TURN, make_reply(None, "Fixed, but two tests fail."), make_turn_start(), make_reply(None, "As I said.")
    )
    assert stage.queries.build_overview().turns[0].summary == "Fixed, but two tests fail.\n\nAs I said."
