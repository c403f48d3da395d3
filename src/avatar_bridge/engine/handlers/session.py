"""Handlers for the events that concern the entire session."""

from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot import events
from avatar_bridge.copilot.versions import get_version_traits
from avatar_bridge.engine.handlers.models import set_model
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.session import SessionState


def handle_session_started(state: SessionState, event: events.SessionStarted) -> None:
    """Record the session's id, version, directory and model."""
    state.metadata.record_start(event.data.session_id, state.clock.now, event.data.context)
    state.usage.start_session(get_version_traits(event.data.copilot_version))
    _mark_session_running(state, event)
    session_id = state.metadata.session_id
    state.turns.begin_segment(session_id, state.clock.now, event.id, session_id or "")


def handle_session_resumed(state: SessionState, event: events.SessionResumed) -> None:
    """Continue the session. Unless its work continues too, infer the end of every live agent."""
    if not (event.data.session_was_active or event.data.continue_pending_work):
        lifecycle.infer_all_ends(state)
        state.usage.record_restart()
        state.clock.mark_resumed()
    if not event.data.session_limits:  # versions that send this field continue their usage counters
        state.usage.record_resume()
    _mark_session_running(state, event)


def _mark_session_running(state: SessionState, event: events.SessionStarted | events.SessionResumed) -> None:
    state.metadata.mark_running()
    handle_working_context_changed(state, event)
    set_model(state.main_agent, event.data.selected_model)


def handle_working_context_changed(state: SessionState, event: events.Event) -> None:
    """Record the working directory and branch, if `event` has them."""
    if context := events.get_working_context(event):
        state.changes.has_new_directory |= state.metadata.set_working_context(context)


def handle_session_idle(state: SessionState, _event: events.SessionIdle) -> None:
    """Infer the end of every live agent. A dialog can still be on screen."""
    lifecycle.infer_all_ends(state, keep_dialogs=True)


def handle_session_shut_down(state: SessionState, event: events.SessionShutDown) -> None:
    """End the session, and apply its final usage."""
    lifecycle.infer_all_ends(state)
    state.metadata.mark_ended()
    apply_usage_statement(state, event.data)


def handle_usage_checkpoint(state: SessionState, event: events.UsageCheckpoint) -> None:
    """Apply the usage totals that Copilot states during the session."""
    if event.data.accounting_snapshot:
        apply_usage_statement(state, event.data.accounting_snapshot)
    state.usage.apply_credit_statement(event.data.total_nano_aiu, {})
    state.usage.apply_premium_statement(event.data.total_premium_requests, {})


def apply_usage_statement(state: SessionState, metrics: events.SessionMetrics) -> None:
    """Apply Copilot's own usage `metrics`, and mark each run dirty whose usage changes as a result."""
    runs = [state.runs.by_id[run_id] for run_id in metrics.agent_metrics or () if run_id in state.runs.by_id]
    previous_usage = [(run, run.account.amount, run.account.has_unknown_credits) for run in runs]
    state.usage.apply_statement(metrics, {run.instance_id: run.account for run in runs})
    for run, previous_amount, had_unknown_credits in previous_usage:
        if had_unknown_credits or previous_amount != run.account.amount:
            state.changes.dirty_runs[run] = None
    if not state.main_agent.model:
        set_model(state.main_agent, metrics.current_model)


def handle_title_changed(state: SessionState, event: events.TitleChanged) -> None:
    """Set the session's title."""
    state.metadata.set_title(event.data.title)


def handle_agent_selected(state: SessionState, event: events.AgentSelected) -> None:
    """Record a selected agent. The coordinator is always the main agent, and never a hint for a run."""
    labels = tuple(filter(None, (truncate_line(event.data.agent_display_name), truncate_line(event.data.agent_name))))
    state.selection.select_agent(labels, state.clock.now)
    if any(map(state.roster.is_coordinator, labels)):
        state.selection.assign_hint_to_main_agent()


def handle_agent_deselected(state: SessionState, _event: events.AgentDeselected) -> None:
    """Return the main agent to Copilot's default agent."""
    state.selection.clear()


def handle_context_window_measured(state: SessionState, event: events.ContextWindowMeasured) -> None:
    """Record how full the main agent's context window is."""
    state.metadata.set_context_size(event.data.current_tokens, event.data.token_limit)
