"""Keeps a run's transcript current with the log, and reads its long texts from there on demand."""

import json
from collections import deque
from math import inf
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.errors import BridgeError, FileError
from avatar_bridge.copilot import events
from avatar_bridge.copilot.decoder import Decoder
from avatar_bridge.copilot.logs import LogRewrittenError
from avatar_bridge.copilot.paths import normalize_path
from avatar_bridge.copilot.tool_results import get_tool_output
from avatar_bridge.copilot.tools import parse_tool_call
from avatar_bridge.engine.views.details import RunContext
from avatar_bridge.review.diffs import build_file_diffs
from avatar_bridge.review.log_lines import ByteRange, LineFinder, LogLineReader
from avatar_bridge.review.transcript import (
    FOLLOW_UP_TOOL,
    TRANSCRIPT_EVENT_TYPES,
    EventKey,
    LoggedCall,
    Transcript,
    get_message_text,
)
from avatar_bridge.schema.review import DiffView, WholeCall


class AvailableEvents(NamedTuple):
    """Which events a reader may use, in addition to or instead of the entire log."""

    recent_lines: bytes = b""  # the latest lines from the source, which the log may not have yet
    until_timestamp: float = inf  # the position of a replay, as a timestamp of the log


class TranscriptReader:
    """Builds the `transcript` of the run in `context` from `log`, if there is one, and from recent events."""

    def __init__(self, context: RunContext, log: Path | None) -> None:
        self.transcript = Transcript(context)
        self.has_log = False  # the log has been read successfully
        follow_up_tool = FOLLOW_UP_TOOL if context.is_identified_by_spawn_call else None
        self._line_finder = LineFinder(context.instance_id, context.spawn_call_id, follow_up_tool)
        self._log = LogLineReader(log, self._line_finder) if log else None
        self._decoder = Decoder(event_types=TRANSCRIPT_EVENT_TYPES, quiet=True)
        self._locations: dict[EventKey, ByteRange | bytes] = {}  # the line itself, until the log has it
        self._unplayed_lines: deque[tuple[float, ByteRange]] = deque()  # read, but after the position of a replay

    def read_new_events(self, available: AvailableEvents) -> None:
        """Add the new `available` events to the transcript. Raises LogRewrittenError if the log was cut or removed."""
        if self._log:
            try:
                self._read_log(self._log, available.until_timestamp)
                self.has_log = True
            except FileError:
                if self.has_log:
                    raise LogRewrittenError from None
        for _, line in self._line_finder.find_lines(available.recent_lines, len(available.recent_lines)):
            for event in self._decoder.feed(line):
                self._add_event(event, line, None)

    def read_message_text(self, key: EventKey) -> str:
        """Return the text of the message in the event `key`. Raises BridgeError if the log was rewritten."""
        return get_message_text(self._read_event(key, events.Event))

    def read_call(self, number: int) -> WholeCall:
        """Return the arguments and the output of the call `number`. Raises BridgeError if it cannot be read."""
        call_count = len(self.transcript.calls)
        if not 0 < number <= call_count:
            raise BridgeError(f"call number {number} is out of range: the run has {call_count} tool calls")
        start, end = self._read_call_events(self.transcript.calls[number - 1])
        _, arguments, _ = parse_tool_call(start.tool_name, start.arguments)
        return {
            "arguments": [{"name": name, "value": _format_argument(value)} for name, value in arguments.items()],
            "output": get_tool_output(end) if end else None,
        }

    def read_diffs(self, path: str, first_index: int, count: int) -> list[DiffView]:
        """Return up to `count` edits of `path`, from `first_index` on. Raises BridgeError if they cannot be read."""
        cwd = self.transcript.context.cwd
        normalized_path = normalize_path(path, cwd)
        if not (file := self.transcript.files.get(normalized_path)):
            raise BridgeError(f"the run has no recorded edit of the path {path!r}")
        views: list[DiffView] = []
        for logged_call in file.calls[first_index : first_index + count]:
            start, end = self._read_call_events(logged_call)
            if end is None:
                continue
            _, arguments, subject = parse_tool_call(start.tool_name, start.arguments)
            for diff in build_file_diffs(subject, arguments, end, cwd):
                if normalize_path(diff.path, cwd) == normalized_path:
                    views.append({"call": logged_call.call.number, "text": diff.text, "rebuilt": diff.is_rebuilt})
        return views

    def _read_log(self, log: LogLineReader, until: float) -> None:
        """Add the events of `log` up to the timestamp `until`, and queue the later ones. Raises FileError."""
        while self._unplayed_lines and self._unplayed_lines[0][0] <= until:
            _, byte_range = self._unplayed_lines.popleft()
            line = log.read_line(byte_range)
            for event in self._decoder.feed(line):
                self._add_event(event, line, byte_range)
        for byte_range, line in log.read_new_lines():
            for event in self._decoder.feed(line):
                timestamp = event.timestamp.timestamp() if event.timestamp else 0
                if self._unplayed_lines or timestamp > until:
                    self._unplayed_lines.append((timestamp, byte_range))
                else:
                    self._add_event(event, line, byte_range)

    def _add_event(self, event: events.Event, line: bytes, byte_range: ByteRange | None) -> None:
        """Add `event` unless it is a duplicate. As in the reducer, the first event with an id is the one used."""
        key = _compute_event_key(event, line)
        if key not in self._locations:
            if self.transcript.add_event(event, key):
                self._locations[key] = byte_range or line
        elif byte_range and isinstance(self._locations[key], bytes):
            self._locations[key] = byte_range

    def _read_call_events(
        self, logged_call: LoggedCall
    ) -> tuple[events.ToolStarted.Data, events.ToolCompleted.Data | None]:
        start = self._read_event(logged_call.start_key, events.ToolStarted).data
        if logged_call.end_key is None:
            return start, None
        return start, self._read_event(logged_call.end_key, events.ToolCompleted).data

    def _read_line(self, location: ByteRange | bytes) -> bytes:
        if isinstance(location, bytes):
            return location
        return self._log.read_line(location) if self._log else b""

    def _read_event[E: events.Event](self, key: EventKey, event_type: type[E]) -> E:
        line = self._read_line(self._locations[key])
        for event in self._decoder.feed(line):
            if isinstance(event, event_type) and _compute_event_key(event, line) == key:
                return event
        raise BridgeError("the log was rewritten while it was being read")


def _compute_event_key(event: events.Event, line: bytes) -> EventKey:
    return hash(event.id or line.strip())


def _format_argument(value: object) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    except ValueError, RecursionError:  # a huge number, or very deep nesting
        return "(cannot be shown)"
