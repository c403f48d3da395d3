"""Handlers for the start and the end of a tool call.

The run's `ToolCallTracker` sees each event first. `_on_call_started` and `_on_call_completed` then run for every call:
add to them whatever else must react to calls.
"""

from typing import Any

from avatar_bridge.common.ids import CallId
from avatar_bridge.common.text import truncate_line, truncate_middle, truncate_text
from avatar_bridge.copilot import events
from avatar_bridge.copilot.requests import QUESTION_REQUEST_TYPE, RequestDescription
from avatar_bridge.copilot.tool_results import is_background_notice
from avatar_bridge.copilot.tools import parse_tool_call
from avatar_bridge.engine.handlers.effects import apply_effects, build_pending_effects
from avatar_bridge.engine.handlers.models import set_model
from avatar_bridge.engine.handlers.requests import close_request, open_request, reassign_server_requests
from avatar_bridge.engine.handlers.runs import DEFAULT_RUN_ERROR
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.retention import retain_call
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.run_registry import SpawnArguments
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.state.tool_calls import ToolCall

_MAX_OPEN_CALLS = 2048  # above it, a run's oldest open call counts as unfinished


def handle_tool_started(state: SessionState, run: Run, event: events.ToolStarted) -> None:
    """Open a tool call of `run`."""
    lifecycle.mark_active(state, run)
    run.is_rate_limited = False
    data = event.data
    tracker = run.call_tracker
    tool, arguments, subject = parse_tool_call(data.tool_name, data.arguments)
    call = tracker.start_call(data, tool, arguments, subject, state.clock.now)
    if len(tracker.open_calls) > _MAX_OPEN_CALLS:
        lifecycle.abandon_tool_call(run, next(iter(tracker.open_calls)))
    _on_call_started(state, run, call, data.tool_call_id, arguments, subject)


def handle_tool_completed(state: SessionState, run: Run, event: events.ToolCompleted) -> None:
    """Close a tool call of `run`, the requests that blocked it, and the sync run that it spawned."""
    data = event.data
    call_id = data.tool_call_id
    if run.inferred_end and run.is_started_subagent and data.success and call_id in run.inferred_end.calls:
        lifecycle.revert_inferred_end(state, run)
    if not run.is_model_confirmed:
        set_model(run, data.model)
    if call := run.call_tracker.complete_call(data, state.clock.now):
        _on_call_completed(state, run, call, data)
    if run.pending_requests and call_id:
        for key in [key for key, request in run.pending_requests.items() if request.call_id == call_id]:
            close_request(state, key)
    child = state.runs.by_spawn_call_id.get(call_id)
    if child and child.is_sync and child.is_live and not child.is_reactivated:  # a reactivated run outlives the call
        _apply_spawn_result(state, child, data)


def handle_system_notified(state: SessionState, _run: Run, event: events.SystemNotified) -> None:
    """Record the end of a background command, if `event` reports one."""
    state.shells.mark_exited(event.data.kind.shell_id or "")


def _on_call_started(
    state: SessionState,
    run: Run,
    call: ToolCall,
    call_id: CallId | None,
    arguments: dict[str, Any],
    subject: str | None,
) -> None:
    """Update the session for a new `call`. Unlike `call.subject`, `subject` is not truncated."""
    state.runs.count_tool_call(run, call.started_at)
    if call.kind == "spawn":
        state.runs.add_spawn(call_id, _parse_spawn_arguments(state, run, arguments))
    elif call.kind == "question":
        # The request event is not logged, so after a restart the open call is the only evidence of the question.
        open_request(state, run, f"call {call_id}", RequestDescription(QUESTION_REQUEST_TYPE, None, subject, call_id))
    elif call.kind != "other" or call.activity == "writing":
        call.effects = build_pending_effects(call, arguments, subject)
    if run is state.main_agent and call.activity not in ("delegating", "thinking"):
        state.turns.record_main_agent_work()
    if state.requests.by_key:
        reassign_server_requests(state, call)


def _on_call_completed(state: SessionState, run: Run, call: ToolCall, data: events.ToolCompleted.Data) -> None:
    """Update the session for a `call` whose outcome is set. It is not invoked for an unfinished call."""
    if call.effects or data.file_edits:
        apply_effects(state, run, call, data)
    retain_call(run, call)


def _parse_spawn_arguments(state: SessionState, parent: Run, arguments: dict[str, Any]) -> SpawnArguments:
    return SpawnArguments(
        parent=parent,
        main_agent_labels=state.selection.get_main_agent_labels(state.clock.now),
        name=truncate_line(arguments.get("name")),
        description=truncate_line(arguments.get("description")),
        prompt=truncate_middle(arguments.get("prompt")),
        agent_type=truncate_line(arguments.get("agent_type") or arguments.get("agentName")),
        mode="background" if arguments.get("mode") == "background" else "sync",
    )


def _apply_spawn_result(state: SessionState, child: Run, data: events.ToolCompleted.Data) -> None:
    """End the sync run `child`, whose spawn call has returned, unless it continues in the background."""
    if is_background_notice(data):
        child.is_sync = False
        return
    if not data.success:
        child.error = child.error or truncate_text(data.error and data.error.message) or DEFAULT_RUN_ERROR
    lifecycle.end_run(state, child, "finish")
