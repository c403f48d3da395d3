"""The source of `serve`: events on standard input."""

import asyncio
import os
import queue
import stat
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from typing import override

from avatar_bridge.copilot.decoder import Decoder
from avatar_bridge.copilot.logs import CHUNK_BYTES
from avatar_bridge.sources.base import Liveness, Loading, RecentEventBuffer, Source, SourceItem

_STDIN_DESCRIPTOR = 0


class StdinSource(Source):
    """Reads standard input until it closes. It does not read ahead, so the pipe slows down a fast writer."""

    @override
    async def read_items(self) -> AsyncGenerator[SourceItem]:
        decoder = Decoder("stdin")
        self.recent_events = RecentEventBuffer()
        yield Loading(None)
        # A thread costs 0.1 ms for each event, so it is used only where the event loop cannot wait for input.
        chunks = _read_in_event_loop() if _is_stdin_selectable() else _read_in_thread()
        async for chunk in chunks:
            self.recent_events.add_chunk(chunk)
            yield decoder.feed(chunk)
        yield decoder.finish()
        yield Liveness("exited")


def _is_stdin_selectable() -> bool:
    mode = os.fstat(_STDIN_DESCRIPTOR).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _read_chunk() -> bytes:
    try:
        return os.read(_STDIN_DESCRIPTOR, CHUNK_BYTES)
    except OSError:  # the writer was killed
        return b""


async def _read_in_event_loop() -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    while True:
        # A permanent reader would busy-loop while the previous chunk waits for the team to be read.
        loop.add_reader(_STDIN_DESCRIPTOR, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(_STDIN_DESCRIPTOR)
        readable.clear()
        if not (chunk := _read_chunk()):
            return
        yield chunk


async def _read_in_thread() -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    read_requests: queue.SimpleQueue[None] = queue.SimpleQueue()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()

    def serve_read_requests() -> None:
        while not loop.is_closed():
            read_requests.get()
            loop.call_soon_threadsafe(chunks.put_nowait, _read_chunk())

    # An executor's thread would keep the process from exiting while it is blocked in a read.
    threading.Thread(target=serve_read_requests, daemon=True).start()
    while True:
        read_requests.put(None)
        if not (chunk := await chunks.get()):
            return
        yield chunk
