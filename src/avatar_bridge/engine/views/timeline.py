"""The timeline: one track for each run, with a span for each activation, tool call and wait."""

from collections.abc import Iterable, Iterator

from avatar_bridge.engine.state.run import Period, Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.views.labels import get_display_name
from avatar_bridge.engine.views.tool_calls import resolve_call_label
from avatar_bridge.schema.cards import SpanKind, SpanNote, Track


def build_tracks(runs: Iterable[Run], state: SessionState, since: float) -> list[Track]:
    """Return the main agent's track, then the tracks of the `runs` that were active after `since`."""
    active_runs = (run for run in runs if run.is_live or run.ended_at >= since)
    return [_build_track(run, state, since) for run in (state.main_agent, *active_runs)]


def _build_track(run: Run, state: SessionState, since: float) -> Track:
    spans = []
    notes = []
    for (start, end), kind, note in _iterate_spans(run, state):
        if start and (not end or end >= since):
            spans.append((start, max(start, end) if end else None, kind))
            notes.append(note)
    return {
        "instanceId": run.instance_id,
        "stableIdentityKey": run.resolved_name.identity_key,
        "displayName": get_display_name(run, state),
        "isMember": run.resolved_name.member is not None,
        "runNumber": run.number_in_group,
        "parentName": run.parent.resolved_name.display_name if run.parent else None,
        "taskSummary": run.resolved_name.task,
        "status": run.status,
        "spans": spans,
        "notes": notes,
        "failures": list(run.failure_history),
    }


def _iterate_spans(run: Run, state: SessionState) -> Iterator[tuple[Period, SpanKind, SpanNote | None]]:
    """Yield the spans of `run` in drawing order: a later span covers an earlier one."""
    for period in (*run.earlier_periods, Period(run.activated_at, run.ended_at)):
        yield period, "thinking", None
    for call in run.list_calls():
        note: SpanNote
        if call.merged_count == 1:
            note = (call.number, resolve_call_label(call, state))
        else:
            note = (None, f"{call.merged_count} short calls")
        yield Period(call.started_at, call.ended_at), "working" if call.has_mixed_activities else call.activity, note
    for period in run.wait_periods:
        yield period, "waiting", None
    for request in run.pending_requests.values():
        yield Period(request.opened_at, 0), "waiting", None
    if run.inferred_end:
        for request in run.inferred_end.pending_requests.values():
            yield Period(request.opened_at, run.ended_at), "waiting", None
