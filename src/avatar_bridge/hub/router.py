"""Routes each request from a viewer to its handler.

To add a request type:

1. Define it in `schema/protocol.py`, and add it to `Request` there.
2. Write its handler in `hub/request_handlers.py`, and add a row to `ROUTES`.
3. If not every connection may send it, add it to `control/authorization.py`.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from avatar_bridge.common.errors import CommandOutcomeUnknownError
from avatar_bridge.control.authorization import authorize_request
from avatar_bridge.hub import request_handlers as handlers
from avatar_bridge.hub.request_handlers import RequestContext, UnsupportedRequestError
from avatar_bridge.schema.protocol import ReplyBody, Request
from avatar_bridge.schema.session import SourceKind


class Route(NamedTuple):
    """How one request type is handled."""

    handler: Callable[[RequestContext, Any], Awaitable[ReplyBody]]
    is_slow: bool = False  # it waits for Copilot or reads a log, so later requests may be answered first
    source_kinds: tuple[SourceKind, ...] | None = None  # the kinds of session that support it; None means all


# `unlock` changes only its connection, so `server/routes.py` handles it.
ROUTES = frozendict(
    # Queries of the state in memory, and of the store
    details=Route(handlers.handle_details),
    timeline=Route(handlers.handle_timeline),
    timelineChanges=Route(handlers.handle_timeline_changes),
    writers=Route(handlers.handle_writers),
    history=Route(handlers.handle_history),
    # Queries that read the session's log
    transcript=Route(handlers.handle_transcript, is_slow=True),
    call=Route(handlers.handle_call, is_slow=True),
    diffs=Route(handlers.handle_diffs, is_slow=True),
    overview=Route(handlers.handle_overview, is_slow=True),
    report=Route(handlers.handle_report, is_slow=True),
    # The message queue
    send=Route(handlers.handle_send, source_kinds=("live",)),
    withdraw=Route(handlers.handle_withdraw, source_kinds=("live", "log")),
    # Commands to Copilot
    stop=Route(handlers.handle_stop, is_slow=True, source_kinds=("live",)),
    look=Route(handlers.handle_look, is_slow=True),
    answer=Route(handlers.handle_answer, is_slow=True),
    prompt=Route(handlers.handle_prompt, is_slow=True),
    interrupt=Route(handlers.handle_interrupt, is_slow=True),
    forwardAnswer=Route(handlers.handle_forward_answer, is_slow=True),
    showCode=Route(handlers.handle_show_code, is_slow=True),
    # Playback
    play=Route(handlers.handle_play),
)


async def handle_request(context: RequestContext, request: Request) -> ReplyBody:
    """Authorize and execute `request`, and return the body of its reply. Raises BridgeError if it fails.

    A command that Copilot did not confirm does not raise: its reply has `error` and `isOutcomeUnknown`.
    """
    request_type = request["type"]
    authorize_request(request_type, is_program=context.program_agent_id is not None, is_unlocked=context.is_unlocked)
    route = ROUTES[request_type]
    if route.source_kinds is not None and context.session.source.kind not in route.source_kinds:
        raise UnsupportedRequestError(request_type, context.session)
    try:
        return await route.handler(context, request)
    except CommandOutcomeUnknownError as error:
        return {"error": str(error), "isOutcomeUnknown": True}


def is_slow_request(request: Request) -> bool:
    """Return whether `request` can take seconds."""
    route = ROUTES.get(request["type"])
    return route is not None and route.is_slow
