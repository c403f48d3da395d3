"""Applies events, and changes of the roster, to the state of a session.

To handle a new event type, define it in `copilot/events.py`, write a handler in `handlers/`, and add both to one of the
two tables here.
"""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from avatar_bridge.copilot import events
from avatar_bridge.copilot.events import Event
from avatar_bridge.copilot.requests import REQUEST_TYPES
from avatar_bridge.engine.handlers import conversation, host_check, models, requests, runs, session, tools
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.deduplication import EventDeduplicator
from avatar_bridge.engine.state.naming import resolve_run_name
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.squad.roster import Roster

_BATCH_SIZE = 1000

# These handlers get the run that emitted the event, or the main agent. The event counts as that agent's activity.
_RUN_HANDLERS: dict[type[Event], Callable[[SessionState, Run, Any], None]] = {
    **{request_type.opening_event: requests.handle_request_opened for request_type in REQUEST_TYPES},
    **{request_type.closing_event: requests.handle_request_closed for request_type in REQUEST_TYPES},
    events.RunStarted: runs.handle_run_started,
    events.RunCompleted: runs.handle_run_completed,
    events.RunFailed: runs.handle_run_failed,
    events.Aborted: runs.handle_aborted,
    events.SessionError: runs.handle_session_error,
    events.SessionInfo: runs.handle_session_info,
    events.UserMessage: conversation.handle_user_message,
    events.ModelTurnStarted: conversation.handle_model_turn_started,
    events.AssistantMessage: conversation.handle_assistant_message,
    events.TaskCompleted: conversation.handle_task_completed,
    events.ModelChanged: models.handle_model_changed,
    events.AutoModeResolved: models.handle_auto_mode_resolved,
    events.ModelCallMeasured: models.handle_model_call_measured,
    events.ModelCallRecorded: models.handle_model_call_recorded,
    events.ModelCallFailed: models.handle_model_call_failed,
    events.ModelCallRetried: models.handle_model_call_retried,
    events.CompactionCompleted: models.handle_compaction_completed,
    events.ToolStarted: tools.handle_tool_started,
    events.ToolCompleted: tools.handle_tool_completed,
    events.SystemNotified: tools.handle_system_notified,
}

# These events concern the entire session. They are ignored if a run emits them.
_SESSION_HANDLERS: dict[type[Event], Callable[[SessionState, Any], None]] = {
    events.SessionStarted: session.handle_session_started,
    events.SessionResumed: session.handle_session_resumed,
    events.WorkingContextChanged: session.handle_working_context_changed,
    events.SessionIdle: session.handle_session_idle,
    events.SessionShutDown: session.handle_session_shut_down,
    events.UsageCheckpoint: session.handle_usage_checkpoint,
    events.TitleChanged: session.handle_title_changed,
    events.ContextWindowMeasured: session.handle_context_window_measured,
    events.AgentSelected: session.handle_agent_selected,
    events.AgentDeselected: session.handle_agent_deselected,
    events.HostChecked: host_check.handle_host_checked,
}


class Reducer:
    """The only writer of `state`, except that `CardIndex` updates the dirty marks, run numbers and usage sums."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._deduplicator = EventDeduplicator()

    def apply(self, events: Iterable[Event]) -> None:
        """Apply `events` in order. An event with the id of a recent one is dropped."""
        iterator = iter(events)
        while batch := list(islice(iterator, _BATCH_SIZE)):
            self._apply_batch(self._deduplicator.filter_new_events(batch))

    def _apply_batch(self, events: list[Event]) -> None:
        # This is the hottest loop of the program, so it caches attributes in locals and writes fields directly.
        state = self._state
        clock = state.clock
        runs = state.runs
        main_agent = state.main_agent
        dirty_runs = state.changes.dirty_runs
        event_index = clock.event_index
        for event, now in zip(events, clock.timestamp_reader.read_times(events), strict=True):
            clock.event_index = event_index = event_index + 1
            if now < clock.now or clock.backward_step:
                lifecycle.adjust_for_clock_step(state, now)
            clock.previous_timestamp = clock.now
            clock.now = now
            owner_id = event.agent_id or event.data.parent_tool_call_id
            if handler := _RUN_HANDLERS.get(type(event)):
                run = (runs.by_id.get(owner_id) or runs.get_or_create_unstarted(owner_id)) if owner_id else main_agent
                handler(state, run, event)
                if run.lifecycle_status == "working":
                    run.last_active_at = now
                    run.last_active_index = event_index
                if run.number:
                    dirty_runs[run] = None
            elif not owner_id:
                _SESSION_HANDLERS[type(event)](state, event)
            if runs.awaiting_end_event and now > runs.end_event_deadline:
                lifecycle.end_overdue_runs(state)

    def end_session(self) -> None:
        """End the session without an event, as when Copilot's process has exited."""
        state = self._state
        if state.main_agent.is_live or state.runs.live:
            state.metadata.mark_crashed(state.clock.event_index)
        state.clock.repeat_timestamp()
        lifecycle.infer_all_ends(state)
        state.metadata.mark_ended()

    def end_if_last_event_is_at(self, timestamp: float | None) -> None:
        """End a session that was known to have ended at `timestamp`, unless a later event shows that it resumed."""
        if self._state.clock.now == timestamp:
            self.end_session()

    def set_roster(self, roster: Roster) -> None:
        """Replace the current project's team with `roster`, and resolve the names of that project's runs again."""
        self._rename_runs(roster, self._state.roster.project)

    def move_to_project(self, roster: Roster) -> None:
        """Move the session to the project of `roster`. Runs that started in another project keep their names."""
        self._rename_runs(roster, roster.project)

    def _rename_runs(self, roster: Roster, project: Path | None) -> None:
        """Make `roster` current, and use it to name the runs of `project` and those without a project."""
        state = self._state
        state.roster = roster
        state.turns.set_project(roster.project)
        for run in state.runs.by_id.values():
            if run.project is None or run.project == project:
                run.resolved_name = resolve_run_name(run.naming_inputs, run.instance_id, roster)
                run.project = roster.project
        state.runs.record_rename()
