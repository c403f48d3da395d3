"""Handlers for the start and the end of a run, and for the errors and notices that can end one."""

import logging

from msgspec.structs import replace

from avatar_bridge.common.text import replace_control_characters, truncate_line, truncate_text
from avatar_bridge.copilot import events
from avatar_bridge.copilot.tools import is_placeholder_name
from avatar_bridge.engine.handlers.models import set_model
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.naming import NamingInputs, extract_prompt_opening, resolve_run_name
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.run_registry import SpawnArguments
from avatar_bridge.engine.state.session import SessionState

logger = logging.getLogger(__name__)

DEFAULT_RUN_ERROR = "The run failed."


def handle_run_started(state: SessionState, run: Run, event: events.RunStarted) -> None:
    """Register and name `run`, or reactivate it if it has started before."""
    call_id = event.data.tool_call_id
    if run is state.main_agent:  # old versions send no agent id, so the spawn call identifies the run
        if not call_id:
            return
        run = state.runs.get_or_create_unstarted(call_id)
    if run.is_started_subagent:
        lifecycle.mark_active(state, run, is_prompted=True)
    else:
        state.runs.register(run)
        run.spawn_call_id = call_id
        run.session_id = state.metadata.session_id
        run.turn_segment = state.usage.ledger.turn_segment
        run.start_event_id = event.id
        lifecycle.start_run(state, run)
        _apply_spawn_arguments(state, run, event.data)
        state.turns.add_participant(run, state.clock.now)
    if call_id:
        state.runs.bind_spawn_call(call_id, run)
    run.last_active_at = state.clock.now
    run.last_active_index = state.clock.event_index
    set_model(run, event.data.model)


def _apply_spawn_arguments(state: SessionState, run: Run, data: events.RunStarted.Data) -> None:
    """Set the name, mode, parent and prompt of `run` from its spawn call and from `data`."""
    spawn = state.runs.pop_spawn(run.spawn_call_id)
    if spawn is None:
        spawn = SpawnArguments(parent=None, main_agent_labels=state.selection.get_main_agent_labels(state.clock.now))
    _name_run(state, run, spawn, data)
    run.is_sync = (data.execution_mode or spawn.mode) == "sync"
    if spawn.parent and 0 < spawn.parent.number < run.number:
        run.parent = spawn.parent
        run.parent.account.unreported_child_count += 1
    if run.details:
        run.details.prompt = spawn.prompt


def _name_run(state: SessionState, run: Run, spawn: SpawnArguments, data: events.RunStarted.Data) -> None:
    agent_name = truncate_line(data.agent_name)
    display_name = truncate_line(data.agent_display_name)
    if not agent_name or not display_name:
        logger.warning("run %s started with blank identity fields", replace_control_characters(run.instance_id))
    description = spawn.description
    # Copilot CLI 1.0.102 and later, which send `execution_mode`, repeat the spawn call's description for a built-in
    # agent type. Earlier versions send a generic description of the type.
    if not description and data.execution_mode and is_placeholder_name(agent_name or ""):
        description = truncate_line(data.agent_description)
    inputs = NamingInputs(
        agent_type=agent_name or spawn.agent_type,
        display_name=display_name,
        spawn_name=spawn.name,
        description=description,
        prompt_opening=extract_prompt_opening(spawn.prompt),
        main_agent_labels=spawn.main_agent_labels,
        started_at=state.clock.now or None,
    )
    resolved_name = resolve_run_name(inputs, run.instance_id, state.roster)
    if not resolved_name.member and not inputs.custom_agent and (hint := state.selection.consume_hint(state.clock.now)):
        inputs = replace(inputs, selection_hint=hint)
        resolved_name = resolve_run_name(inputs, run.instance_id, state.roster)
    run.naming_inputs = inputs
    run.resolved_name = resolved_name
    run.project = state.roster.project


def handle_run_completed(state: SessionState, owner: Run, event: events.RunCompleted) -> None:
    """Finish or cancel the run that `event` reports."""
    data = event.data
    run = _find_ended_run(state, owner, data)
    if run is state.main_agent:
        return
    if data.cancelled and run.has_end_event and run.lifecycle_status in ("done", "failed"):
        return  # on exit, some versions cancel every run that could still take a follow-up
    _record_end_event(state, run, data)
    if not data.cancelled:
        lifecycle.end_run(state, run, "finish")
        return
    # At the first prompt after a crash, Copilot reports the runs that it lost as cancelled, with no duration.
    was_interrupted_by_resume = run.lifecycle_status == "interrupted" and run.ended_index <= state.clock.resumed_index
    if data.duration_ms is not None or not was_interrupted_by_resume:
        lifecycle.cancel_run(state, run)


def handle_run_failed(state: SessionState, owner: Run, event: events.RunFailed) -> None:
    """Fail the run that `event` reports."""
    run = _find_ended_run(state, owner, event.data)
    if run is not state.main_agent:
        _record_end_event(state, run, event.data)
        run.error = truncate_text(event.data.error) or run.error or DEFAULT_RUN_ERROR
        lifecycle.end_run(state, run, "fail")


def _find_ended_run(state: SessionState, owner: Run, data: events.RunEnd) -> Run:
    """Return the run that the spawn call in `data` started, or else `owner`, which emitted the event."""
    if owner.is_started_subagent and owner.spawn_call_id == data.tool_call_id:
        return owner
    return state.runs.by_spawn_call_id.get(data.tool_call_id, owner)


def _record_end_event(state: SessionState, run: Run, data: events.RunEnd) -> None:
    """Record the model and the token total that the end event of `run` reports."""
    run.has_end_event = True
    if not run.is_model_confirmed:
        set_model(run, data.model)
    if data.total_tokens:
        if not (state.usage.has_per_call_usage or run.account.has_unknown_tokens):  # the log has none of its replies
            state.usage.ledger.add_reply(run.account, run.model, state.clock.now)
        state.usage.add_reported_tokens(run.account, run.parent.account if run.parent else None, data.total_tokens)
    state.runs.record_change(run)


def handle_aborted(state: SessionState, run: Run, _event: events.Aborted) -> None:
    """Cancel `run`. A permission denial without feedback causes this event, and a plain `completed` follows it."""
    if run.is_live or run.inferred_end:
        lifecycle.end_run(state, run, "cancel")


def handle_session_error(state: SessionState, run: Run, event: events.SessionError) -> None:
    """Record a model error of `run`, which turns its next end into a failure."""
    if run.lifecycle_status == "working":
        run.error = truncate_text(event.data.message) or "The model call failed."
        run.is_rate_limited |= event.data.error_type == "rate_limit"
        if run.is_reactivated:  # no end event will follow
            lifecycle.end_run(state, run, "fail")


def handle_session_info(state: SessionState, run: Run, event: events.SessionInfo) -> None:
    """Apply a notice of a rewind, a fork or a reached credit limit."""
    info_type, message = event.data.info_type, event.data.message
    if info_type == "rewind" or (info_type == "snapshot" and message.startswith("Undid")):
        state.usage.record_rewind(state.clock.now)
    elif info_type == "fork" and message.startswith("Forked from"):
        state.usage.record_fork()
        state.turns.record_fork(state.main_agent)
        if title := state.metadata.title:
            state.metadata.set_title(f"{title} (fork)")
        state.turns.begin_segment(state.metadata.session_id, state.clock.now, event.id)
    # Only the text distinguishes a reached limit from a warning.
    elif info_type == "session_limits" and "limit reached" in message.lower():
        # The main agent asks the user instead, and may continue.
        is_working_run = run.is_started_subagent and run.lifecycle_status == "working"
        if is_working_run and run not in state.runs.awaiting_end_event:
            lifecycle.end_at_credit_limit(state, run, truncate_line(message))
