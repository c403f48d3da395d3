"""The handler for `bridge.check`, in which the extension reports the lists of its host, the Copilot process.

Those lists take precedence over what was inferred from events.
"""

from avatar_bridge.common.ids import RequestId
from avatar_bridge.common.text import truncate_text
from avatar_bridge.copilot.events import HostChecked, HostTask
from avatar_bridge.engine.handlers.runs import DEFAULT_RUN_ERROR
from avatar_bridge.engine.handlers.session import apply_usage_statement
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState

_END_REASONS_BY_TASK_STATUS: frozendict[str, lifecycle.EndReason] = frozendict(
    idle="finish", completed="finish", failed="fail", cancelled="cancel"
)


def handle_host_checked(state: SessionState, event: HostChecked) -> None:
    """Reconcile `state` with each list in `event`. A field that is None is unknown, and changes nothing."""
    data = event.data
    if data.shells is not None:
        state.shells.apply_host_list(data.shells)
    tasks_by_run = {
        run: task for task in data.tasks or () if (run := state.runs.by_spawn_call_id.get(task.tool_call_id))
    }
    if data.tasks is not None:
        _reconcile_runs(state, tasks_by_run)
    if data.main_at_work:
        lifecycle.revert_inferred_end(state, state.main_agent)
    elif data.main_at_work is False and not state.main_agent.pending_requests:
        lifecycle.infer_run_end(state, state.main_agent)
    if data.permissions is not None:
        _reconcile_permissions(state, set(data.permissions), tasks_by_run)
    if data.usage:
        apply_usage_statement(state, data.usage)
    state.metadata.set_title(data.title)


def _reconcile_runs(state: SessionState, tasks_by_run: dict[Run, HostTask]) -> None:
    for run, task in tasks_by_run.items():
        end_reason = _END_REASONS_BY_TASK_STATUS.get(task.status)
        if task.status == "running":
            lifecycle.revert_inferred_end(state, run)
        elif end_reason and (run.lifecycle_status == "working" or run.inferred_end):
            if end_reason == "fail":
                run.error = run.error or truncate_text(task.error) or DEFAULT_RUN_ERROR
            lifecycle.end_run(state, run, end_reason, timestamp=run.last_active_at)
    for run in [run for run in state.runs.live if run not in tasks_by_run]:
        if not (run.parent and run.parent.is_live):  # not every version lists nested runs
            lifecycle.infer_run_end(state, run)


def _reconcile_permissions(state: SessionState, pending_ids: set[RequestId], tasks_by_run: dict[Run, HostTask]) -> None:
    for key, request in list(state.requests.by_key.items()):
        if request.type.kind != "permission":
            continue
        waiting_runs = state.requests.list_waiting_runs(request)
        if key not in pending_ids:
            state.requests.pop(key)
            if waiting_runs:
                lifecycle.end_wait(state, waiting_runs[0], key)
            continue
        # The host also lists requests that were open at a crash, which have no dialog. A cancelled run's has one.
        has_dialog = request.opened_index > state.clock.resumed_index or request.requester in tasks_by_run
        if has_dialog and not waiting_runs:
            lifecycle.begin_wait(state, request.requester if request.requester.is_live else state.main_agent, request)
