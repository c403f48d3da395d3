"""The link to a terminal's extension: it receives Copilot's events, and sends the user's commands."""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, override

import msgspec

from avatar_bridge.common.errors import (
    CommandOutcomeUnknownError,
    CommandRejectedError,
    CopilotUnresponsiveError,
    FileError,
)
from avatar_bridge.common.processes import get_process_tag, get_terminal_name, is_suspended
from avatar_bridge.copilot.decoder import Decoder
from avatar_bridge.copilot.events import EVENT_TYPES, Event
from avatar_bridge.copilot.logs import LogReader, LogRewrittenError
from avatar_bridge.extension import protocol
from avatar_bridge.sources.base import Liveness, Loading, RecentEventBuffer, Reset, Source, SourceItem
from avatar_bridge.sources.heartbeat import Heartbeat

logger = logging.getLogger(__name__)

_MAX_LOG_LAG_SECONDS = 5  # the time that Copilot may take to write an event to its log
_CONTROL_EVENT_TYPES = frozenset(protocol.CONTROL_EVENT_TYPES)
# The relay of 0.2.0 refuses an unknown command after a call to the host, so any reply is a valid response.
_PING_COMMAND = frozendict(type="ping")
_REPLY_PREFIX = b'{"type":"bridge.reply"'


class ExtensionSource(Source):
    """An authenticated connection from an extension, which introduced itself with `hello`."""

    def __init__(self, hello: protocol.Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.hello = hello
        self.log = Path(hello.log_path)
        self.recent_events: RecentEventBuffer = RecentEventBuffer(_MAX_LOG_LAG_SECONDS)
        self.process_tag = get_process_tag(hello.pid)
        self.terminal_name = get_terminal_name(hello.pid)
        self.focused_at = hello.focused_at  # when its terminal last switched to this session
        self.on_focus: Callable[[], None] = lambda: None
        # Receives the digest of an unlock code that the terminal shows, and whether it is a short code to type.
        self.on_unlock_code: Callable[[str, bool], None] = lambda *_: None
        self._reader = reader
        self._writer = writer
        self._has_reported_first_run = False
        self._heartbeat = Heartbeat(self._send_heartbeat_ping, self._is_suspended)
        self._request_numbers = itertools.count(1)
        self._pending_replies: dict[str, asyncio.Future[protocol.CommandReply.Data]] = {}

    @property
    def is_responsive(self) -> bool:
        """Whether Copilot answers pings and is not suspended."""
        return self._heartbeat.is_responsive and not self._is_suspended()

    @override
    async def read_items(self) -> AsyncGenerator[SourceItem]:
        decoder = Decoder("the extension", event_types=(*EVENT_TYPES, *protocol.CONTROL_EVENT_TYPES))
        try:
            with suppress(OSError):
                async for chunk in self._heartbeat.read_chunks(self._reader):
                    if isinstance(chunk, Liveness):
                        logger.info("link.liveness pid=%d state=%s", self.hello.pid, chunk.state)
                        yield chunk
                        continue
                    is_single_reply = chunk.startswith(_REPLY_PREFIX) and chunk.find(b"\n") == len(chunk) - 1
                    if not is_single_reply:  # a heartbeat must not evict an idle session's events
                        self.recent_events.add_chunk(chunk)
                    events = decoder.feed(chunk)
                    if _CONTROL_EVENT_TYPES.isdisjoint(map(type, events)):
                        yield events
                    else:
                        for item in self._split_at_control_events(events):
                            yield item
        finally:
            self.close()

    def send_notification(self, message: Mapping[str, object]) -> None:
        """Send `message` without waiting for a reply. Do nothing if the link is closed."""
        if not self._writer.is_closing():
            self._writer.write(msgspec.json.encode(message) + b"\n")

    def notify_first_run(self, *, has_viewers: bool) -> None:
        """Report, once, that a run has started. The extension may then open the page, unless `has_viewers`."""
        if not self._has_reported_first_run:
            self._has_reported_first_run = True
            self.send_notification({"type": "first-run", "watched": has_viewers})

    def close(self) -> None:
        """Close the link. The outcome of each command that awaits its reply becomes unknown."""
        self._writer.close()
        for request_id in list(self._pending_replies):
            self._resolve_request(protocol.CommandReply.Data(request_id=request_id, error="the terminal disconnected"))

    async def send_request(self, command: Mapping[str, object]) -> dict[str, Any] | None:
        """Have Copilot execute `command`, and return its result, if it has one.

        Raises CommandRejectedError if `command` has no effect, now or later, and CommandOutcomeUnknownError if it may.
        """
        # A suspended Copilot would execute the command when it is resumed, so it must first respond to a ping.
        if self._is_suspended():
            raise CopilotUnresponsiveError(f"Copilot in {self.terminal_name} is suspended, so nothing was sent")
        if not await self._send_and_await_reply(_PING_COMMAND):
            raise CopilotUnresponsiveError(f"Copilot in {self.terminal_name} is not responding, so nothing was sent")
        reply = await self._send_and_await_reply(command)
        if not reply or reply.ok is None:
            cause = (reply and reply.error) or f"no reply within {protocol.COMMAND_TIMEOUT_SECONDS} s"
            if command["type"] == "look":  # it has no effect that could be unknown
                raise CommandRejectedError(f"the request could not be read: {cause}")
            raise CommandOutcomeUnknownError(cause)
        if not reply.ok:
            raise CommandRejectedError(f"Copilot refused: {reply.error}")
        return reply.result

    def _is_suspended(self) -> bool:
        return is_suspended(self.hello.pid)

    def _send_heartbeat_ping(self) -> None:
        self.send_notification({**_PING_COMMAND, "requestId": "heartbeat"})

    async def _send_and_await_reply(self, command: Mapping[str, object]) -> protocol.CommandReply.Data | None:
        """Return the reply to `command`, or None after a timeout. Raises CommandRejectedError if the link is closed."""
        if self._writer.is_closing():
            raise CommandRejectedError("that terminal has disconnected")
        request_id = str(next(self._request_numbers))
        self._pending_replies[request_id] = asyncio.get_running_loop().create_future()
        self.send_notification({**command, "requestId": request_id})
        try:
            return await asyncio.wait_for(self._pending_replies[request_id], protocol.COMMAND_TIMEOUT_SECONDS)
        except TimeoutError:
            return None
        finally:
            del self._pending_replies[request_id]

    def _resolve_request(self, reply: protocol.CommandReply.Data) -> None:
        if (future := self._pending_replies.get(reply.request_id)) and not future.done():
            future.set_result(reply)

    def _split_at_control_events(self, events: list[Event]) -> Iterator[SourceItem]:
        """Yield Copilot's `events` in batches, and handle the extension's own events between them, in order."""
        for is_control, group in itertools.groupby(events, lambda event: type(event) in _CONTROL_EVENT_TYPES):
            if is_control:
                for event in group:
                    yield from self._handle_control_event(event)
            else:
                yield list(group)

    def _handle_control_event(self, event: Event) -> Iterator[SourceItem]:
        match event:
            case protocol.CommandReply():
                self._resolve_request(event.data)
            case protocol.SessionFocused():
                self.focused_at = time.time()
                self.on_focus()
            case protocol.CodeShown():
                self.on_unlock_code(event.data.digest, event.data.is_typed)
            case protocol.StreamReset():
                self.recent_events = RecentEventBuffer(_MAX_LOG_LAG_SECONDS)  # the old one may hold rewound events
                yield Reset()
            case protocol.HistoryOffset():
                yield from self._read_history(event.data.first_event_id)
            case protocol.CaughtUp():
                yield Loading(None)

    def _read_history(self, first_live_event_id: str) -> Iterator[SourceItem]:
        """Yield the log's events before `first_live_event_id`. If the log lacks it, ask the extension to resend all."""
        reader = LogReader(Path(self.hello.log_path))
        with suppress(FileError, LogRewrittenError):
            while (events := reader.read_events()) is not None:
                event_ids = [event.id for event in events]
                if first_live_event_id in event_ids:
                    logger.info("history.joined bytes=%d", reader.offset)
                    yield events[: event_ids.index(first_live_event_id)]
                    return
                yield events
                yield Loading(reader.progress)
        logger.info("history.not_joined")
        self.send_notification({"type": "resend"})
