"""The state machine of a run. Nothing outside this module sets a run's status.

Some ends have no event and are *inferred*: a resume may follow a crash, or may return to a session whose runs still
work. An inferred end suspends what the run had open, and any later activity of the run reverts it.
"""

from typing import Literal

from avatar_bridge.common.ids import CallId
from avatar_bridge.common.text import truncate_line
from avatar_bridge.common.timestamps import get_elapsed_seconds
from avatar_bridge.engine.state.retention import retain_call, retain_wait
from avatar_bridge.engine.state.run import InferredEndState, PendingRequest, Period, Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.schema.enums import Status

EndReason = Literal["finish", "fail", "cancel", "interrupt"]

# A pair that is not listed changes nothing, so a late `completed` never turns a failure into a success.
# "waiting" is not a state of its own: `Run.status` derives it from the pending requests.
STATUS_TRANSITIONS: frozendict[tuple[Status, EndReason], Status] = frozendict(
    {
        ("working", "finish"): "done",
        ("working", "fail"): "failed",
        ("working", "cancel"): "cancelled",
        ("working", "interrupt"): "interrupted",
        # A reply, or the return of a spawn call, can precede the event that reports the outcome.
        ("done", "fail"): "failed",
        ("done", "cancel"): "cancelled",
        ("failed", "cancel"): "cancelled",
    }
)


def start_run(state: SessionState, run: Run) -> None:
    """Begin the first activation of `run`, at the current event."""
    now = state.clock.now
    run.lifecycle_status = "working"
    run.inferred_end = None
    run.cwd = state.metadata.cwd
    run.git_root = state.metadata.git_root
    run.started_at = run.activated_at = now
    run.activated_index = state.clock.event_index
    run.ended_at = run.worked_seconds = 0
    run.working_since = 0 if run.pending_requests else now
    state.runs.record_change(run)


def mark_active(state: SessionState, run: Run, *, is_prompted: bool = False) -> None:
    """Record that `run` is working. If it had ended, reactivate it, or revert an inferred end unless `is_prompted`."""
    run.error = None
    if state.runs.awaiting_end_event:
        state.runs.cancel_end_timeout(run)
    if run.lifecycle_status == "working":
        return
    if run.inferred_end and not is_prompted:
        revert_inferred_end(state, run)
        return
    now = state.clock.now
    if run.activated_at:
        run.earlier_periods.append(Period(run.activated_at, run.ended_at))
    _confirm_inferred_end(run)
    if run.is_started_subagent:
        state.turns.add_participant(run, now)
    elif not is_prompted:
        state.turns.record_main_agent_reactivation()
    run.lifecycle_status = "working"
    run.is_reactivated = True
    run.is_rate_limited = run.is_over_credit_limit = False
    run.activated_at = now
    run.activated_index = state.clock.event_index
    run.ended_at = 0
    run.working_since = 0 if run.pending_requests else now
    if run is state.main_agent:
        state.metadata.mark_running()
    state.runs.record_change(run)


def mark_final_reply(state: SessionState, run: Run) -> None:
    """Record that `run` gave a reply after which it does nothing more. End it, or wait for its end event."""
    if run.lifecycle_status != "working" or (run.pending_requests and _is_blocked_by_own_request(run)):
        return
    if run.is_reactivated:  # no end event follows a reactivation, which includes every turn of the main agent
        _apply_transition(state, run, "finish", state.clock.now)
    elif run.is_started_subagent:
        state.runs.expect_end_event(run, state.clock.now)


def _is_blocked_by_own_request(run: Run) -> bool:
    # A request can be logged before the reply that led to it. The main agent also holds other runs' requests.
    return any(
        run.is_started_subagent or (request.call_id and request.requester is run)
        for request in run.pending_requests.values()
    )


def end_overdue_runs(state: SessionState) -> None:
    """Finish each run whose end event has not followed its final reply in time."""
    for run in state.runs.list_overdue_runs(state.clock.now):
        end_run(state, run, "finish", timestamp=run.last_active_at)
    state.runs.update_end_event_deadline()


def end_run(state: SessionState, run: Run, reason: EndReason, *, timestamp: float | None = None) -> None:
    """End `run` at `timestamp`, by default the current event's. A "finish" after a model error is a failure."""
    if run.inferred_end:
        revert_inferred_end(state, run)  # a reported end replaces an inferred one
    if reason == "finish" and run.error and not run.is_over_credit_limit:
        reason = "fail"  # Copilot CLI 1.0.70 reports a model error as `session.error` and then a plain `completed`
    ended_at = state.clock.now if timestamp is None else timestamp
    for key, request in list(run.pending_requests.items()):
        end_wait(state, run, key, timestamp=max(ended_at, request.opened_at))
    _apply_transition(state, run, reason, ended_at)
    if reason != "finish":  # nothing waits for its sync children any more
        for child in [other for other in state.runs.live if other.is_sync and other.parent is run]:
            end_run(state, child, "cancel", timestamp=timestamp)


def cancel_run(state: SessionState, run: Run) -> None:
    """Cancel `run` and its descendants, for which Copilot sends no event.

    Their permission dialogs stay on screen, so the main agent takes those requests over.
    """
    cancelled_runs = [run, *(other for other in state.runs.live if other.is_descendant_of(run))]
    requests = [*cancelled_run.pending_requests.values() for cancelled_run in cancelled_runs]
    for cancelled_run in cancelled_runs:
        end_run(state, cancelled_run, "cancel")
    for request in requests:
        if request.type.kind == "permission":
            begin_wait(state, state.main_agent, request)


def end_at_credit_limit(state: SessionState, run: Run, message: str | None) -> None:
    """Interrupt `run` because the session's credit limit was reached. `message` becomes its error."""
    end_run(state, run, "interrupt")
    run.is_over_credit_limit = True
    run.error = message


def infer_run_end(state: SessionState, run: Run) -> None:
    """End `run`, which has no end event, at its last activity: the current event may be a resume days later."""
    if run in state.runs.awaiting_end_event:
        end_run(state, run, "finish", timestamp=run.last_active_at)
    elif run.lifecycle_status != "working":
        for key, request in list(run.pending_requests.items()):  # last known to be open at the previous event
            end_wait(state, run, key, timestamp=max(state.clock.previous_timestamp, request.opened_at))
    else:
        run.inferred_end = InferredEndState(run.call_tracker.open_calls, run.pending_requests, run.write_indexes)
        run.pending_requests = {}
        _apply_transition(state, run, "interrupt", run.last_active_at)


def infer_all_ends(state: SessionState, *, keep_dialogs: bool = False) -> None:
    """Infer the end of every live agent. With `keep_dialogs`, an idle main agent keeps its pending requests."""
    for run in list(state.runs.live):
        infer_run_end(state, run)
    if state.main_agent.lifecycle_status == "working" or not keep_dialogs:
        infer_run_end(state, state.main_agent)
    state.runs.discard_unstarted()
    state.shells.mark_all_exited()


def revert_inferred_end(state: SessionState, run: Run) -> None:
    """If the end of `run` was only inferred, make it live again, with the calls and requests that it had open."""
    if not (suspended := run.inferred_end):
        return
    run.inferred_end = None
    run.lifecycle_status = "working"
    run.call_tracker.reopen_calls(suspended.calls)
    run.write_indexes = suspended.write_indexes
    unanswered = {key: request for key, request in suspended.pending_requests.items() if key in state.requests.by_key}
    run.pending_requests = unanswered | run.pending_requests
    if run.pending_requests:
        run.working_since = 0
    else:
        run.working_since = state.clock.now if suspended.pending_requests else run.ended_at
    run.ended_at = 0
    if run is state.main_agent:
        state.turns.record_main_agent_status(run.lifecycle_status, None, state.clock.now)
    state.collisions.restore_writer(run)
    state.runs.record_change(run)


def _confirm_inferred_end(run: Run) -> None:
    """Move the suspended calls and waits of `run` to its history."""
    if run.inferred_end:
        for call in run.inferred_end.calls.values():
            retain_call(run, call)
        for request in run.inferred_end.pending_requests.values():
            retain_wait(run, Period(request.opened_at, run.ended_at))
    run.inferred_end = None


def abandon_tool_call(run: Run, call_id: CallId | None) -> None:
    """Move the open call `call_id` of `run` to its history, as unfinished."""
    retain_call(run, run.call_tracker.abandon_call(call_id))


def abandon_calls_before(run: Run, timestamp: float) -> None:
    """Abandon the open calls of `run` that started before `timestamp`."""
    for call_id, call in list(run.call_tracker.open_calls.items()):
        if call.started_at < timestamp:
            abandon_tool_call(run, call_id)


def begin_wait(state: SessionState, run: Run, request: PendingRequest) -> None:
    """Make `run` wait for `request`. Waiting for the user does not count as time worked."""
    _pause_work_timer(run, state.clock.now)
    run.pending_requests[request.key] = request
    state.runs.cancel_end_timeout(run)
    state.runs.record_change(run)


def end_wait(state: SessionState, run: Run, key: str, *, timestamp: float | None = None) -> None:
    """End the wait of `run` for the request `key` at `timestamp`, by default the current event's."""
    request = run.pending_requests.pop(key)
    ended_at = state.clock.now if timestamp is None else timestamp
    retain_wait(run, Period(request.opened_at, ended_at))
    if run.lifecycle_status == "working" and not run.pending_requests:
        run.working_since = ended_at
    state.runs.record_change(run)


def end_stale_waits(state: SessionState, run: Run) -> None:
    """End the waits of `run` whose tool calls are still open at its next prompt or model turn.

    Neither begins before every call has returned, so the answer to such a request was not logged.
    """
    for key, request in list(run.pending_requests.items()):
        if request.requester is run and request.call_id in run.call_tracker.open_calls:
            end_wait(state, run, key)
            abandon_tool_call(run, request.call_id)


def adjust_for_clock_step(state: SessionState, next_timestamp: float) -> None:
    """Preserve each run's time worked if `next_timestamp` shows that the system clock was set back."""
    if step := state.clock.detect_step(next_timestamp):
        for run in (state.main_agent, *state.runs.live):
            if run.working_since:
                _pause_work_timer(run, step.start)
                run.working_since = run.last_active_at = step.end


def _apply_transition(state: SessionState, run: Run, reason: EndReason, timestamp: float) -> None:
    previous_status = run.lifecycle_status
    status = STATUS_TRANSITIONS.get((previous_status, reason))
    if status is None:
        return
    run.lifecycle_status = status
    run.ended_index = state.clock.event_index
    if status == "failed":
        state.runs.record_failure(run, timestamp, truncate_line(run.error))
    if run is state.main_agent:
        state.turns.record_main_agent_status(status, truncate_line(run.error), timestamp)
    if previous_status == "working":
        _end_activation(state, run, timestamp)
    state.runs.record_change(run)


def _end_activation(state: SessionState, run: Run, timestamp: float) -> None:
    _pause_work_timer(run, timestamp)
    run.ended_at = run.last_active_at = timestamp
    if timestamp == state.clock.now:
        run.last_active_index = state.clock.event_index
    run.call_tracker.interrupt_open_calls(timestamp)
    unfinished_calls = run.call_tracker.detach_open_calls()
    if not run.inferred_end:
        for call in unfinished_calls.values():
            retain_call(run, call)
    run.write_indexes = {}
    state.runs.cancel_end_timeout(run)
    if run.is_started_subagent and not run.parent:
        state.turns.record_run_end(run)


def _pause_work_timer(run: Run, timestamp: float) -> None:
    run.worked_seconds += get_elapsed_seconds(run.working_since, timestamp)
    run.working_since = 0
