"""One WebSocket connection of a page or a program."""

import asyncio
from collections.abc import Callable

from websockets.asyncio.server import ServerConnection, broadcast
from websockets.exceptions import ConnectionClosed

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.hub.session import Session
from avatar_bridge.hub.session_selector import SessionSelector
from avatar_bridge.schema.enums import Policy

MAX_BACKLOG_BYTES = 512 * 1024
_SEND_TIMEOUT_SECONDS = 2


class Viewer:
    """Sends messages with a bounded backlog.

    After an overflow, messages are dropped until the client has read the backlog. It then gets a new snapshot.
    """

    def __init__(
        self, connection: ServerConnection, policy: Policy, selector: SessionSelector, session: Session
    ) -> None:
        self.policy = policy
        self.selector = selector
        self.session = session
        self.is_unlocked = False
        self._connection = connection
        self._backlog_limit_bytes = MAX_BACKLOG_BYTES
        self._last_messages_by_topic: dict[str, bytes] = {}
        self._has_overflowed = False
        self._overflow_event = AutoResetEvent()

    def send_nowait(self, message: bytes, *, is_self_contained: bool = False) -> None:
        """Send `message`, or drop it if the backlog is full. `is_self_contained` raises the limit by its size."""
        backlog_bytes = self._connection.transport.get_write_buffer_size()
        if self._has_overflowed or backlog_bytes > self._backlog_limit_bytes:
            self._has_overflowed = True
            self._overflow_event.set()
            return
        if is_self_contained and backlog_bytes <= MAX_BACKLOG_BYTES:  # a large snapshot does not indicate a slow client
            self._backlog_limit_bytes = MAX_BACKLOG_BYTES + backlog_bytes + len(message)
        broadcast([self._connection], message.decode())

    def send_if_changed(self, topic: str, message: bytes) -> None:
        """Send `message`, unless it equals the last message of `topic`."""
        if self._last_messages_by_topic.get(topic) != message:
            self._last_messages_by_topic[topic] = message
            self.send_nowait(message, is_self_contained=True)

    async def send_message(self, message: bytes) -> None:
        """Send a `message` that must not be dropped. Raises BridgeError if it may not have arrived."""
        try:
            await asyncio.wait_for(self._connection.send(message, text=True), _SEND_TIMEOUT_SECONDS)
        except ConnectionClosed, TimeoutError:
            raise BridgeError("the program has disconnected, or does not read its socket") from None

    async def resynchronize_after_overflow(self, send_snapshot: Callable[[Viewer], None]) -> None:
        """Call `send_snapshot` whenever the client has recovered from an overflow. Raises ConnectionClosed."""
        while True:
            await self._overflow_event.wait_and_clear()
            if self._has_overflowed:
                pong = await self._connection.ping()
                await pong  # it proves that the client has read all earlier messages
                self._has_overflowed = False
                self._last_messages_by_topic = {}
                send_snapshot(self)
