"""Repeated failures and rate limits, which a card shows in its `trouble` field."""

import pytest

from tests.support.builders import (
    COORDINATOR,
    make_event,
    make_failing_calls,
    make_reply,
    make_run,
    make_run_completed,
    make_shell_call,
    make_tool_completed,
    make_tool_started,
)
from tests.support.engine import build_stage

RUN_A = make_run("a", "aouda")


def get_trouble(*events):
    return build_stage(*RUN_A, *events).cards()[0]["trouble"]


def list_needs(*events):
    return [(need["who"]["name"], need["text"]) for need in build_stage(*events).session()["needs"]]


def make_edit_call(path, is_success):
    return [make_tool_started("a", "e", "edit", path=path), make_tool_completed("a", "e", is_success)]


def test_failure_count_continues_and_ignores_whitespace():
    assert get_trouble(
        *make_failing_calls("a", "cd web && npm  test", 44), *make_shell_call("a", "t", "cd web && npm test ", 2)
    ) == ("Failed 45 times: npm test")


def test_commands_with_a_long_common_prefix_are_counted_separately():
    assert (
        get_trouble(*(event for index in range(9) for event in make_shell_call("a", "t", "x" * 9000 + str(index), 1)))
        is None
    )


def test_only_a_success_of_the_same_command_resets_the_count():
    assert (
        get_trouble(
            *make_failing_calls("a", "make", 4), *make_shell_call("a", "t", "make"), *make_failing_calls("a", "make", 4)
        )
        is None
    )
    assert get_trouble(*make_failing_calls("a", "make"), *make_shell_call("a", "t", "ls")) == "Failed 5 times: make"


def test_repeated_failure_is_not_evicted_by_other_failures():
    assert get_trouble(
        *make_failing_calls("a", "make"),
        *(event for index in range(400) for event in make_shell_call("a", "t", f"x{index}", 1)),
    )


def test_failed_edits_are_counted_by_normalized_path():
    failures = [*make_edit_call("src/a.py", False) * 3, *make_edit_call("./src/a.py", False) * 2]
    assert get_trouble(*failures) == "Failed 5 times to edit src/a.py"
    assert get_trouble(*failures, *make_edit_call("src/b.py", True)) == "Failed 5 times to edit src/a.py"
    assert get_trouble(*failures, *make_edit_call("src/../src/a.py", True)) is None


def test_background_command_counts_once_when_its_exit_status_is_read():
    def make_background_command(shell, status):
        exit_event = make_event("tool.execution_complete", "a", toolCallId="r", shellExecution={"exitCode": status})
        running_result = {"content": f"<command with shellId: {shell} is still running after 30 seconds>"}
        return [
            make_tool_started("a", "t", "bash", command="make"),
            make_event("tool.execution_complete", "a", toolCallId="t", result=running_result),
            *[make_tool_started("a", "r", "read_bash", shellId=str(shell)), exit_event] * 2,
        ]

    five_failures = [event for shell in range(5) for event in make_background_command(shell, 1)]
    assert get_trouble(*five_failures) == "Failed 5 times: make"
    assert get_trouble(*five_failures, *make_background_command(5, 0)) is None


def test_repeated_failures_need_attention_and_a_rate_limit_does_not():
    rate_limit_event = make_event("model.call_failure", "a", statusCode=429)
    assert list_needs(
        *COORDINATOR, *RUN_A, *make_failing_calls("a", "make"), make_run_completed("a"), *make_failing_calls(None, "ls")
    ) == [
        ("Aouda", "Failed 5 times: make"),
        ("Squad", "Failed 5 times: ls"),
    ]
    assert build_stage(*make_failing_calls(None, "ls")).session()["trouble"] == "Failed 5 times: ls"
    assert (get_trouble(rate_limit_event), list_needs(*RUN_A, rate_limit_event)) == ("The model is rate limited", [])


def test_rate_limit_is_cleared_by_a_reply_and_kept_on_a_failed_run():
    rate_limit_event = make_event("assistant.turn_retry", "a", reason="rate_limit")
    assert get_trouble(rate_limit_event, make_reply("a", "Back.")) is None
    assert (
        get_trouble(rate_limit_event, make_event("subagent.failed", "a", toolCallId="a"))
        == "The model was rate limited"
    )
    assert (
        get_trouble(make_event("model.call_failure", "a", statusCode=500), make_event("assistant.turn_retry", "a"))
        is None
    )


def test_denied_call_is_not_a_failure():
    error = {"message": "The user rejected this tool call. User feedback: no", "code": "denied"}
    denied = make_event("tool.execution_complete", "a", toolCallId="t", is_success=False, error=error)
    assert get_trouble(*[make_tool_started("a", "t", "bash", command="make"), denied] * 6) is None


@pytest.mark.parametrize(("other_count", "is_retained"), [(255, True), (256, False)])
def test_streaks_below_the_threshold_are_bounded(other_count, is_retained):
    other_failures = [event for index in range(other_count) for event in make_shell_call("a", "t", f"other {index}", 1)]
    stage = build_stage(
        *make_run("a"), *make_failing_calls("a", "make", 4), *other_failures, *make_failing_calls("a", "make", 1)
    )
    assert bool(stage.cards()[0]["trouble"]) is is_retained
