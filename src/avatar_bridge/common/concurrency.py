"""Synchronization primitives for asyncio tasks."""

import asyncio
from contextlib import suppress


class AutoResetEvent(asyncio.Event):
    """An event for one waiter, which is cleared after each wait."""

    async def wait_and_clear(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds, or forever if it is None, then clear the event. Return True if it was set."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.wait()
        was_set = self.is_set()
        self.clear()
        return was_set
