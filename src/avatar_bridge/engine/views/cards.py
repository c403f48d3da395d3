"""Builds a run's card and the session's view. Their fields are defined in `schema/cards.py`."""

from avatar_bridge.common.text import truncate_line, truncate_path
from avatar_bridge.common.timestamps import format_optional_timestamp
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.usage.ledger import UsageAmount
from avatar_bridge.engine.views.attention import list_attention_items
from avatar_bridge.engine.views.folding import RunGroup, VisibleRun
from avatar_bridge.engine.views.labels import (
    format_request_label,
    format_trouble,
    get_main_agent_name,
    get_main_agent_state,
    get_run_error,
    get_unique_name,
    shorten_path,
)
from avatar_bridge.engine.views.tool_calls import resolve_call_label
from avatar_bridge.schema.cards import Card, CollisionView, MemberView, SessionView, Totals, UsageView
from avatar_bridge.schema.enums import Activity


def build_card(visible_run: VisibleRun, group: RunGroup, state: SessionState) -> Card:
    """Return the card of `visible_run`, which belongs to `group`. Every card is built here."""
    run = visible_run.run
    name = run.resolved_name
    member = name.member
    usage = run.account.amount
    activity, activity_label = _get_current_activity(run, state)
    return {
        "instanceId": run.instance_id,
        "toolCallId": run.spawn_call_id,
        "parentInstanceId": run.parent.instance_id if run.parent else None,
        "parentName": run.parent.resolved_name.display_name if run.parent else None,
        "stableIdentityKey": name.identity_key,
        "agentUuid": member.agent_id if member else None,
        "displayName": name.display_name,
        "role": member.role if member else None,
        "description": member.tagline if member else None,
        "nameSource": name.source,
        "nameReason": name.reason,
        "agentType": run.naming_inputs.agent_type,
        "taskSummary": visible_run.task,
        "status": run.status,
        "activity": activity,
        "activityLabel": activity_label,
        "waitingFor": _format_oldest_request(run, state),
        "error": truncate_line(get_run_error(run)),
        "trouble": format_trouble(run, state),
        "model": run.model,
        "toolCalls": run.call_tracker.call_count,
        "tokens": usage.tokens or None,
        "credits": usage.credits or None,
        "runCount": len(group.runs),
        "runNumber": run.number_in_group,
        "foldedFailures": visible_run.folded_failure_count,
        "place": visible_run.sort_index,
        "startedAt": format_optional_timestamp(run.started_at),
        "lastActiveAt": format_optional_timestamp(run.last_active_at),
        "endedAt": None if run.is_live else format_optional_timestamp(run.ended_at),
        "workedSeconds": round(run.worked_seconds, 3),
        "workingSince": format_optional_timestamp(run.working_since),
    }


def build_session_view(state: SessionState, members: list[MemberView]) -> SessionView:
    """Return the view of the main agent and the session, with the team's `members`."""
    main_agent, metadata, roster = state.main_agent, state.metadata, state.roster
    labels = state.selection.get_displayed_labels(state.clock.now, is_main_agent_idle=not main_agent.is_live)
    is_coordinator = any(map(roster.is_coordinator, labels))
    activity, activity_label = _get_current_activity(main_agent, state)
    return {
        "sessionId": metadata.session_id,
        "title": metadata.title,
        "task": state.turns.latest_task,
        "cwd": metadata.cwd,
        "branch": metadata.branch,
        "agentName": get_main_agent_name(state),
        "state": get_main_agent_state(state),
        "activity": activity,
        "activityLabel": activity_label,
        "waitingFor": _format_oldest_request(main_agent, state),
        "error": truncate_line(get_run_error(main_agent)),
        "trouble": format_trouble(main_agent, state),
        "model": main_agent.model,
        "lastReply": main_agent.details.reply if main_agent.details else None,
        "contextTokens": metadata.context_tokens,
        "contextLimit": metadata.context_limit,
        "lastEventAt": format_optional_timestamp(state.clock.now),
        "totals": _build_totals(state),
        "squad": {"active": is_coordinator, "teamName": roster.team_name, "coordinatorName": roster.coordinator},
        "members": members,
        "needs": list_attention_items(state),
        "collisions": _build_collision_views(state),
    }


def _build_totals(state: SessionState) -> Totals:
    breakdown = state.usage.get_breakdown()
    return {
        "runs": len(state.runs.by_id),
        "toolCalls": state.runs.tool_call_count,
        **_build_usage_view(breakdown.total),
        "partial": breakdown.is_partial,
        "main": _build_usage_view(breakdown.main),
        "unattributed": _build_usage_view(breakdown.unattributed),
    }


def _build_usage_view(usage: UsageAmount) -> UsageView:
    return {"tokens": usage.tokens or None, "credits": usage.credits or None}


def _get_current_activity(run: Run, state: SessionState) -> tuple[Activity | None, str | None]:
    """Return the activity and the label of the latest open call of a live `run`."""
    if not run.is_live:
        return None, None
    if not (open_calls := run.call_tracker.open_calls):
        return "thinking", None
    call = next(reversed(open_calls.values()))
    return call.activity, resolve_call_label(call, state)


def _format_oldest_request(run: Run, state: SessionState) -> str | None:
    return format_request_label(next(iter(run.pending_requests.values())), state) if run.pending_requests else None


def _build_collision_views(state: SessionState) -> list[CollisionView]:
    return [
        {
            "kind": collision.kind,
            "subject": truncate_path(shorten_path(collision.subject, state)) or "",
            "instanceIds": [run.instance_id for run in collision.runs],
            "names": [get_unique_name(run, state) for run in collision.runs],
        }
        for collision in state.collisions.list_active()
    ]
