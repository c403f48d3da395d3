"""Handlers for requests to the user. They determine which run each request blocks."""

from avatar_bridge.common.ids import CallId
from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot import events
from avatar_bridge.copilot.requests import RequestDescription, describe_request
from avatar_bridge.copilot.tools import is_mcp_server_tool
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.run import PendingRequest, Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.state.tool_calls import ToolCall

_MAX_SUBJECT_LENGTH = 1024
_EARLY_REQUEST_WINDOW_SECONDS = 2


def handle_request_opened(state: SessionState, run: Run, event: events.RequestOpened) -> None:
    """Open a request. One that arrives as the main agent's is attributed to the run whose call it blocks."""
    if not (description := describe_request(event)):
        return
    call_id = description.call_id
    if run is state.main_agent and call_id:
        run = next((other for other in state.runs.live if call_id in other.call_tracker.open_calls), run)
    elif run is state.main_agent and description.server_name:
        run, call_id = _find_server_caller(state, description.server_name)
    if run is not state.main_agent:
        lifecycle.revert_inferred_end(state, run)
    open_request(state, run, event.data.request_id, description._replace(call_id=call_id))


def handle_request_closed(state: SessionState, _run: Run, event: events.RequestClosed) -> None:
    """Close a request. The answer also shows that its run has not ended."""
    request = state.requests.by_key.get(event.data.request_id)
    if request and request.requester.is_started_subagent:
        lifecycle.revert_inferred_end(state, request.requester)
    close_request(state, event.data.request_id)


def open_request(state: SessionState, run: Run, key: str, description: RequestDescription) -> None:
    """Make `run` wait for the request in `description`. It replaces an earlier request with the same `key`."""
    close_request(state, key)
    request_type, label_prefix, subject, call_id, server_name, is_about_file = description
    request = PendingRequest(
        key=key,
        type=request_type,
        label_prefix=label_prefix,
        subject=truncate_line(subject, _MAX_SUBJECT_LENGTH),
        requester=run,
        call_id=call_id,
        opened_at=state.clock.now,
        opened_index=state.clock.event_index,
        is_path_subject=is_about_file,
        server_name=server_name,
    )
    state.requests.add(request)
    lifecycle.begin_wait(state, run, request)


def close_request(state: SessionState, key: str) -> None:
    """Remove the request `key`, if it is pending, and end the waits for it."""
    if request := state.requests.pop(key):
        for run in state.requests.list_waiting_runs(request):
            lifecycle.end_wait(state, run, key)


def reassign_server_requests(state: SessionState, call: ToolCall) -> None:
    """Attribute the recent requests of the MCP server of `call` again: one can precede the start event of its call."""
    for request in list(state.requests.by_key.values()):
        is_recent = state.clock.now - request.opened_at < _EARLY_REQUEST_WINDOW_SECONDS
        if is_recent and request.server_name and _is_call_to_server(call, request.server_name):
            close_request(state, request.key)
            request.requester, request.call_id = _find_server_caller(state, request.server_name)
            state.requests.add(request)
            lifecycle.begin_wait(state, request.requester, request)


def _find_server_caller(state: SessionState, server_name: str) -> tuple[Run, CallId | None]:
    """Return the run and the call that a request of `server_name` blocks. If ambiguous, return the main agent."""
    call_ids_by_run = {
        run: call_id
        for run in (*state.runs.live, state.main_agent)
        for call_id, call in run.call_tracker.open_calls.items()
        if _is_call_to_server(call, server_name)
        and not any(request.call_id == call_id for request in run.pending_requests.values())
    }
    return call_ids_by_run.popitem() if len(call_ids_by_run) == 1 else (state.main_agent, None)


def _is_call_to_server(call: ToolCall, server_name: str) -> bool:
    return call.server_name == server_name if call.server_name else is_mcp_server_tool(server_name, call.tool_name)
