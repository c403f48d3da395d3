"""What needs the user's attention, and the summary that the list of sessions shows."""

from itertools import islice
from typing import NamedTuple

from avatar_bridge.common.text import truncate_line
from avatar_bridge.common.timestamps import format_optional_timestamp
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.views.labels import (
    format_repeated_failure,
    format_request_label,
    get_main_agent_state,
    get_unique_name,
)
from avatar_bridge.schema.cards import Face, MainAgentState, Need, NeedKind

_MAX_SUMMARY_AVATARS = 12


class SessionSummary(NamedTuple):
    """A session's row in the list of sessions."""

    session_id: str | None
    title: str | None
    task: str | None
    cwd: str | None
    branch: str | None
    state: MainAgentState
    waiting_count: int  # the runs that wait for the user, plus the main agent if it does
    working_count: int  # the other live runs
    attention_items: list[Need]
    avatars: list[Face]  # of the first live runs
    has_failures: bool
    abnormal_end: Need | None  # set if the session ended with a crash or a failed turn
    started_at: str | None
    last_event_at: str | None


def list_attention_items(state: SessionState) -> list[Need]:
    """Return the pending requests, the repeated failures, and a turn that has failed or finished.

    What happened before the latest resume is omitted, because the user has seen it.
    """
    items = _list_request_items(state) if state.requests.by_key else []
    if state.metadata.has_ended:
        return items
    for run in state.runs.with_repeated_failures:
        streak = run.repeated_failure
        if streak and (streak.repeated_index > state.clock.resumed_index or run.is_live):
            items.append(
                _build_attention_item(run, "trouble", streak.repeated_at, format_repeated_failure(run, state), state)
            )
    main_agent = state.main_agent
    if not main_agent.is_live and main_agent.ended_index > state.clock.resumed_index:
        if main_agent.lifecycle_status == "failed":
            items.append(_build_turn_failure(state))
        elif main_agent.lifecycle_status == "done" and not state.runs.live and not _awaits_background_command(state):
            reply = truncate_line(main_agent.details and main_agent.details.reply)
            items.append(_build_attention_item(main_agent, "turn", main_agent.ended_at, reply, state))
    return items


def build_summary(state: SessionState) -> SessionSummary:
    """Return the summary of the session `state`."""
    metadata = state.metadata
    waiting_run_count = sum(1 for run in state.runs.live if run.pending_requests)
    return SessionSummary(
        session_id=metadata.session_id,
        title=metadata.title,
        task=state.turns.latest_task,
        cwd=metadata.cwd,
        branch=metadata.branch,
        state=get_main_agent_state(state),
        waiting_count=waiting_run_count + (1 if state.main_agent.pending_requests else 0),
        working_count=len(state.runs.live) - waiting_run_count,
        attention_items=list_attention_items(state),
        avatars=[_build_avatar_info(run, state) for run in islice(state.runs.live, _MAX_SUMMARY_AVATARS)],
        has_failures=state.runs.has_failures or metadata.crash_index >= 0,
        abnormal_end=_find_abnormal_end(state) if metadata.has_ended else None,
        started_at=format_optional_timestamp(metadata.started_at),
        last_event_at=format_optional_timestamp(state.clock.now),
    )


def _list_request_items(state: SessionState) -> list[Need]:
    requests = {
        (run, request.deduplication_key): request
        for key, request in state.requests.by_key.items()
        for run in (request.requester, state.main_agent)
        if key in run.pending_requests
    }
    return [
        _build_attention_item(
            run, "request", request.opened_at, format_request_label(request, state), state, request.key
        )
        for (run, _), request in requests.items()
    ]


def _awaits_background_command(state: SessionState) -> bool:
    # A run's command can end without an event in the log, so it counts only if the host reports its shells.
    shells = state.shells
    return any(owner is state.main_agent or shells.is_listed_by_host for owner in shells.awaited_owners.values())


def _find_abnormal_end(state: SessionState) -> Need | None:
    main_agent = state.main_agent
    if state.metadata.crash_index > state.clock.resumed_index:
        return _build_attention_item(
            main_agent, "failure", state.clock.now, "It ended in the middle of its work", state
        )
    if main_agent.lifecycle_status == "failed" and main_agent.ended_index > state.clock.resumed_index:
        return _build_turn_failure(state)
    return None


def _build_turn_failure(state: SessionState) -> Need:
    main_agent = state.main_agent
    return _build_attention_item(main_agent, "failure", main_agent.ended_at, truncate_line(main_agent.error), state)


def _build_attention_item(
    run: Run, kind: NeedKind, since: float, text: str | None, state: SessionState, request_key: str | None = None
) -> Need:
    return {
        "kind": kind,
        "who": _build_avatar_info(run, state),
        "text": text,
        "since": format_optional_timestamp(since),
        "requestId": request_key,
    }


def _build_avatar_info(run: Run, state: SessionState) -> Face:
    member = run.resolved_name.member
    return {
        "instanceId": run.instance_id,
        "stableIdentityKey": run.resolved_name.identity_key,
        "name": get_unique_name(run, state),
        "role": member.role if member else None,
        "status": run.status,
    }
