"""Runs a server until a signal ends it. `serve`, `watch LOG`, `replay` and `demo` each run a private server."""

import asyncio
import gc
import signal
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.hub.hub import Hub
from avatar_bridge.schema.enums import Policy
from avatar_bridge.server.auth import TokenAuthenticator, generate_secret
from avatar_bridge.server.browser import announce_url
from avatar_bridge.server.client import HOST, build_page_url
from avatar_bridge.server.routes import ViewerServer

_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def create_listener(port: int = 0) -> socket.socket:
    """Return a socket that listens on the loopback `port`; 0 selects a free one. Raises BridgeError."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise BridgeError(f"cannot listen on loopback port {port}: {error.strerror}") from None
    # asyncio sets this only on sockets that it creates. Without it, a patch can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run_until_signal(coroutine: Coroutine[object, object, None]) -> None:
    """Run `coroutine` in a new event loop until it returns, or until a termination signal cancels it."""
    # Events have no reference cycles, so the garbage collector can run rarely, and can skip the imported modules.
    gc.freeze()
    gc.set_threshold(20_000)

    async def run_task() -> None:
        loop = asyncio.get_running_loop()
        task = asyncio.create_task(coroutine)

        def handle_signal(*_: object) -> None:
            if not task.done() and not task.cancelling():
                loop.call_soon_threadsafe(task.cancel)

        for signal_number in _TERMINATION_SIGNALS:
            signal.signal(signal_number, handle_signal)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(run_task())


def run_private_server(
    hub: Hub, attach_sources: Callable[[], Awaitable[object]], *, policy: Policy, port: int, should_open_browser: bool
) -> None:
    """Serve `hub` on `port`, with its own token. Raises BridgeError if the port is not available.

    `attach_sources` adds the hub's session, and returns an awaitable whose completion ends the server.
    """
    listener = create_listener(port)
    authenticator = TokenAuthenticator(generate_secret())

    async def serve_session() -> None:
        async with hub.run_services():
            session_end = attach_sources()
            async with ViewerServer(hub, authenticator, policy).serve_connections(listener):
                url = build_page_url(listener.getsockname()[1], f"token={authenticator.token}")
                announce_url(url, should_open_browser=should_open_browser)
                await session_end

    run_until_signal(serve_session())
