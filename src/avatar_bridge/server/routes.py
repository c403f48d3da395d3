"""The HTTP and WebSocket server for viewers: the page's files, `/ws`, `/ping` and `/instance`."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import cast, get_args
from urllib.parse import parse_qsl

import msgspec
from websockets import http11
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request as HttpRequest
from websockets.http11 import Response

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import AgentId
from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.control.authorization import authorize_request
from avatar_bridge.hub import router
from avatar_bridge.hub.hub import Hub
from avatar_bridge.hub.request_handlers import RequestContext
from avatar_bridge.hub.session import Session
from avatar_bridge.hub.session_selector import SessionSelector
from avatar_bridge.schema.enums import Policy
from avatar_bridge.schema.protocol import MAX_REQUEST_BYTES, Reply, ReplyBody, Request, Unlock
from avatar_bridge.server.auth import TokenAuthenticator, generate_secret, is_same_origin
from avatar_bridge.server.handshake import authenticate_page
from avatar_bridge.server.static_files import build_static_response
from avatar_bridge.server.unlocking import UnlockRegistry
from avatar_bridge.server.viewer import Viewer

MAX_VIEWERS = 64
_MAX_PENDING_REQUESTS = 16  # for each connection
_MAX_PID_DIGITS = 12
_CLOSE_TIMEOUT_SECONDS = 0.25
_CLOSE_CODE_BASE = 4000  # plus the HTTP status: a page can read the close code, but not the status

# Cookies ignore ports, so a browser sends us those of every program that the user develops on this host.
http11.MAX_LINE_LENGTH = 128 * 1024

# At its lower levels, websockets logs request lines, and those hold the token.
_websockets_logger = logging.getLogger(__name__).getChild("websockets")
_websockets_logger.setLevel(logging.ERROR)
_websockets_logger.addFilter(lambda record: record.getMessage() != "opening handshake failed")


class ViewerServer:
    """Authenticates viewers, and connects them to `hub`. `default_policy` applies if a URL has no `cards` option."""

    def __init__(
        self,
        hub: Hub,
        authenticator: TokenAuthenticator,
        default_policy: Policy,
        unlock_registry: UnlockRegistry | None = None,
    ) -> None:
        self._unlock_registry = unlock_registry or UnlockRegistry()
        self._hub = hub
        self._authenticator = authenticator
        self._default_policy = default_policy
        self._sessions_by_connection: dict[ServerConnection, Session] = {}
        self._server_id = generate_secret()

    @asynccontextmanager
    async def serve_connections(self, listener: socket.socket) -> AsyncIterator[None]:
        """Accept connections on `listener` during the `with` block, and close them all at its end."""
        server = await serve(
            self._handle_connection,
            sock=listener,
            process_request=self._handle_http_request,
            compression=None,
            ping_interval=None,  # on loopback, a peer that exits closes its socket
            close_timeout=_CLOSE_TIMEOUT_SECONDS,
            max_size=4 * MAX_REQUEST_BYTES,  # a larger message closes the connection, with no error reply
            max_queue=2,
            server_header=None,
            logger=_websockets_logger,
        )
        try:
            yield
        finally:
            server.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait_closed(), _CLOSE_TIMEOUT_SECONDS)
            for connection in self._sessions_by_connection:
                connection.transport.abort()

    async def _handle_http_request(self, connection: ServerConnection, request: HttpRequest) -> Response | None:
        """Return the response to `request`, or None to upgrade the connection to a WebSocket."""
        path, query = _parse_request_path(request)
        headers = request.headers
        if not is_same_origin(headers.get_all("Host"), headers.get_all("Origin")):
            return connection.respond(HTTPStatus.FORBIDDEN, "Only this machine's own page may connect.\n")
        if path == "/instance":
            return connection.respond(HTTPStatus.OK, self._server_id)
        if path == "/ws" and "handshake" in query:
            return None  # `_admit_page` authenticates it on the open socket
        if path not in ("/ws", "/ping"):
            response = build_static_response(path, headers["Host"])
            return response or connection.respond(HTTPStatus.NOT_FOUND, "No such file.\n")
        if not self._authenticator.is_valid_token(query.get("token", "")):
            return connection.respond(HTTPStatus.FORBIDDEN, "Wrong token. Run `avatar-bridge open` for the link.\n")
        if refusal := await self._admit_viewer(connection, request):
            return connection.respond(*refusal)
        if path == "/ping":
            del self._sessions_by_connection[connection]
            return connection.respond(HTTPStatus.OK, "ok\n")
        return None

    async def _admit_viewer(self, connection: ServerConnection, request: HttpRequest) -> tuple[HTTPStatus, str] | None:
        """Assign an authenticated `connection` its session, or return the status and the text of the refusal."""
        _, query = _parse_request_path(request)
        if query.get("cards", self._default_policy) not in get_args(Policy):
            return HTTPStatus.BAD_REQUEST, "`cards` must be `identity` or `instance`.\n"
        try:
            session = await self._hub.find_session(_parse_session_selector(query))
        except BridgeError as error:
            return HTTPStatus.NOT_FOUND, f"{replace_control_characters(str(error))}\n"
        if "X-Agent-Id" in request.headers and not await session.has_member(_get_agent_id_header(request)):
            return HTTPStatus.FORBIDDEN, "X-Agent-Id is not a member of this session's project.\n"
        self._sessions_by_connection = {
            other_connection: other_session
            for other_connection, other_session in self._sessions_by_connection.items()
            if not other_connection.transport.is_closing()
        }
        if len(self._sessions_by_connection) >= MAX_VIEWERS:
            return HTTPStatus.SERVICE_UNAVAILABLE, f"There are already {MAX_VIEWERS} viewers.\n"
        self._sessions_by_connection[connection] = session
        return None

    async def _admit_page(self, connection: ServerConnection, request: HttpRequest) -> None:
        """Admit `connection` after the handshake, or close it with a code that states the refusal."""
        with suppress(ConnectionClosed, TimeoutError):
            if not await authenticate_page(connection, self._authenticator, self._server_id):
                await connection.close(_CLOSE_CODE_BASE + HTTPStatus.FORBIDDEN)
            elif refusal := await self._admit_viewer(connection, request):
                await connection.close(_CLOSE_CODE_BASE + refusal[0])

    async def _handle_connection(self, connection: ServerConnection) -> None:
        """Serve an open WebSocket until it closes."""
        assert connection.request
        _, query = _parse_request_path(connection.request)
        program_agent_id = _get_agent_id_header(connection.request) or None
        if "handshake" in query:
            await self._admit_page(connection, connection.request)
        with ExitStack() as stack:
            if not (session := self._sessions_by_connection.get(connection)):  # it was refused, or has already closed
                return
            stack.callback(lambda: self._sessions_by_connection.pop(connection, None))
            await session.wait_until_loaded()
            policy = cast(Policy, query.get("cards", self._default_policy))
            viewer = Viewer(connection, policy, _parse_session_selector(query), session)
            self._hub.add_viewer(viewer)
            stack.callback(self._hub.remove_viewer, viewer)
            if program_agent_id:
                stack.callback(self._hub.dispatcher.register_program(program_agent_id, viewer.send_message))
            try:
                async with asyncio.TaskGroup() as task_group:
                    task_group.create_task(viewer.resynchronize_after_overflow(self._hub.send_snapshot))
                    await self._serve_requests(connection, viewer, program_agent_id, task_group)
            except* ConnectionClosed:
                pass

    async def _serve_requests(
        self,
        connection: ServerConnection,
        viewer: Viewer,
        program_agent_id: AgentId | None,
        task_group: asyncio.TaskGroup,
    ) -> None:
        """Read and answer the requests of `viewer`. Raises ConnectionClosed when it disconnects."""
        request_slots = asyncio.Semaphore(_MAX_PENDING_REQUESTS)

        async def send_reply(request: Request) -> None:
            reply: Reply = {"type": "reply", "id": request.get("id")}
            try:
                if request["type"] == "unlock":
                    body = self._handle_unlock(viewer, request, program_agent_id)
                else:
                    context = RequestContext(self._hub, viewer.session, program_agent_id, viewer.is_unlocked)
                    body = await router.handle_request(context, request)
                reply = {**reply, **body}
            except BridgeError as error:
                reply["error"] = str(error)
            await connection.send(msgspec.json.encode(reply), text=True)
            request_slots.release()

        while True:
            message = await connection.recv(decode=False)
            validation = await asyncio.shield(_import_validation_module())
            try:
                request: Request = validation.parse_request(message)
            except BridgeError as error:
                await connection.send(validation.encode_error_reply(message, error))
                continue
            await request_slots.acquire()
            # Replies to requests without an id must stay in order, because the client has no other way to match them.
            if "id" in request and router.is_slow_request(request):
                task_group.create_task(send_reply(request))
            else:
                await send_reply(request)

    def _handle_unlock(self, viewer: Viewer, request: Unlock, program_agent_id: AgentId | None) -> ReplyBody:
        """Unlock `viewer` with a code or a key, and return the new key for a code. Raises BridgeError."""
        authorize_request(request["type"], is_program=program_agent_id is not None, is_unlocked=viewer.is_unlocked)
        key = self._unlock_registry.redeem_code(request["code"]) if "code" in request else None
        if not self._unlock_registry.is_valid_key(key or request.get("key", "")):
            raise BridgeError("that code is wrong or has already been used; Unlock shows a new one")
        viewer.is_unlocked = True
        return {"key": key} if key else {}


@cache
def _import_validation_module() -> asyncio.Future[ModuleType]:
    """Import the request validation in a thread, on first use.

    Pydantic would add a third to the startup time, and a `lazy import` would block the event loop.
    """
    return asyncio.ensure_future(asyncio.to_thread(import_module, "avatar_bridge.schema.validation"))


def _parse_request_path(request: HttpRequest) -> tuple[str, dict[str, str]]:
    path, _, query = request.path.partition("?")
    return path, dict(parse_qsl(query, errors="surrogateescape"))


def _parse_session_selector(query: dict[str, str]) -> SessionSelector:
    terminal_pid = query.get("terminal", "")[:_MAX_PID_DIGITS]
    directory = query.get("folder", "")
    is_valid_directory = Path(directory).is_absolute() and "\0" not in directory
    return SessionSelector(
        query.get("log"),
        int(terminal_pid) if terminal_pid.isdecimal() else None,
        Path(os.path.realpath(directory)) if is_valid_directory else None,
        is_replay="replay" in query,
        is_home_page="home" in query,
    )


def _get_agent_id_header(request: HttpRequest) -> AgentId:
    """Return the normalized `X-Agent-Id` header of `request`, which is empty if it is absent."""
    return AgentId(",".join(request.headers.get_all("X-Agent-Id")).strip().lower())
