"""Detects a Copilot or an extension that keeps its link open but has stopped responding."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from avatar_bridge.copilot.logs import CHUNK_BYTES
from avatar_bridge.sources.base import Liveness

PING_INTERVAL_SECONDS = 5
# Intervals are counted instead of elapsed time, so that a system sleep of any length counts as one.
MAX_IDLE_INTERVALS = 6
_INTERVALS_PER_UNRESPONSIVE_PING = 12  # unread pings accumulate until Copilot is resumed


class Heartbeat:
    """Calls `send_ping` while a link is idle. `is_suspended` tells whether the OS reports Copilot as stopped."""

    def __init__(self, send_ping: Callable[[], None], is_suspended: Callable[[], bool]) -> None:
        self.is_responsive = True
        self._send_ping = send_ping
        self._is_suspended = is_suspended

    async def read_chunks(self, reader: asyncio.StreamReader) -> AsyncGenerator[bytes | Liveness]:
        """Yield the chunks of `reader` until its end, and a Liveness when `is_responsive` changes. Raises OSError."""
        idle_interval_count = 0
        while True:
            try:
                chunk = await asyncio.wait_for(reader.read(CHUNK_BYTES), PING_INTERVAL_SECONDS)
            except TimeoutError:
                idle_interval_count += 1
                if self.is_responsive or idle_interval_count % _INTERVALS_PER_UNRESPONSIVE_PING == 0:
                    self._send_ping()
                if self.is_responsive and (idle_interval_count >= MAX_IDLE_INTERVALS or self._is_suspended()):
                    self.is_responsive = False
                    yield Liveness("silent")
                continue
            if not chunk:
                return
            idle_interval_count = 0
            if not self.is_responsive:
                self.is_responsive = True
                yield Liveness("live")
            yield chunk
