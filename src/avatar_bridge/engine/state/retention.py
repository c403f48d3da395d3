"""Bounds the memory of a run's calls and waits: adjacent short ones are merged, and no long one is lost."""

from avatar_bridge.engine.state.run import Period, Run
from avatar_bridge.engine.state.tool_calls import ToolCall

_MAX_UNMERGED_CALLS = 100
_SHORT_CALL_SECONDS = 10  # also the largest gap between merged calls
_MAX_WAIT_GAP_SECONDS = 1


def retain_call(run: Run, call: ToolCall) -> None:
    """Add `call`, which has ended, to the history of `run`. The latest calls stay unmerged."""
    if details := run.details:
        details.calls.append(call)
        if len(details.calls) <= _MAX_UNMERGED_CALLS:
            return
        call = details.calls.pop(0)
    _append_or_merge(run.older_calls, call)


def drop_details(run: Run) -> None:
    """Discard the details of `run`, and merge their calls into its older calls."""
    if run.details:
        for call in run.details.calls:
            _append_or_merge(run.older_calls, call)
    run.details = None


def retain_wait(run: Run, period: Period) -> None:
    """Record that `run` waited for the user during `period`. An adjacent wait is merged with it."""
    if run.wait_periods and period.start - run.wait_periods[-1].end < _MAX_WAIT_GAP_SECONDS:
        previous = run.wait_periods.pop()
        period = Period(min(previous.start, period.start), max(previous.end, period.end))
    run.wait_periods.append(period)


def _append_or_merge(calls: list[ToolCall], call: ToolCall) -> None:
    """Merge `call` into the last of `calls` if both are short and adjacent; else append it."""
    previous = calls[-1] if calls else None
    if (
        previous is None
        or call.ended_at - call.started_at >= _SHORT_CALL_SECONDS
        or abs(call.started_at - previous.ended_at) >= _SHORT_CALL_SECONDS
        or (previous.merged_count == 1 and previous.ended_at - previous.started_at >= _SHORT_CALL_SECONDS)
    ):
        calls.append(call)
        return
    if previous.merged_count == 1:
        previous.subject = previous.failure = None
    previous.merged_count += 1
    if call.activity != previous.activity:
        previous.has_mixed_activities = True
    if call.started_at < previous.started_at:
        previous.started_at = call.started_at
    if call.ended_at > previous.ended_at:
        previous.ended_at = call.ended_at
