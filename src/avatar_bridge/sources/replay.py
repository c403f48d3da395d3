"""The source of `replay` and `demo`: yields the events of a log at the pace of their timestamps."""

import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import accumulate
from pathlib import Path
from typing import override

from msgspec.structs import replace

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.errors import FileError
from avatar_bridge.copilot.clock import TimestampReader
from avatar_bridge.copilot.events import Event
from avatar_bridge.copilot.logs import LogReader, LogRewrittenError, read_last_events
from avatar_bridge.schema.protocol import Play
from avatar_bridge.schema.session import MAX_PLAYBACK_SPEED, MIN_PLAYBACK_SPEED, Playback, SourceKind
from avatar_bridge.sources.base import Loading, PlaybackChanged, PreviewComplete, Reset, Source, SourceItem

_MAX_GAP_SECONDS = 8  # the rest of a longer gap between two events is skipped
_DEMO_RESTART_DELAY_SECONDS = 8


class ReplaySource(Source):
    """Plays `log` at `speed`. The `kind` "replay" plays only while it has viewers; "demo" always plays, in a loop.

    Raises FileError if `log` cannot be read or has no event with a timestamp.
    """

    def __init__(self, log: Path, kind: SourceKind, *, speed: float) -> None:
        self.kind = kind
        self.log = log
        self._reopen_log(log)
        while not (start := next((due_at for due_at, _ in self._upcoming_events if due_at), 0)):
            if not self._read_next_batch():
                raise FileError(log, "holds no events to play")
        end = max(start, *_compute_due_times(read_last_events(log), TimestampReader()))
        self._playback: Playback = {"start": start, "end": end, "position": start, "speed": speed, "paused": False}
        self._seek_target: float | None = None
        self._is_enabled = kind == "demo"
        self._settings_changed = AutoResetEvent()
        self._position_updated_at = time.monotonic()

    @override
    def set_has_viewers(self, has_viewers: bool) -> None:
        self._advance_position()
        self._is_enabled = has_viewers or self.kind == "demo"
        self._settings_changed.set()

    def control_playback(self, request: Play) -> None:
        """Apply the `speed`, `paused` and `position` of `request`. Unpausing at the end restarts the replay."""
        self._advance_position()
        playback = self._playback
        playback["speed"] = min(max(request.get("speed", playback["speed"]), MIN_PLAYBACK_SPEED), MAX_PLAYBACK_SPEED)
        playback["paused"] = request.get("paused", playback["paused"])
        if "position" in request:
            self._seek_target = min(max(request["position"], playback["start"]), playback["end"])
        elif request.get("paused") is False and playback["position"] >= playback["end"]:
            self._seek_target = playback["start"]
        self._settings_changed.set()

    @override
    async def read_items(self) -> AsyncGenerator[SourceItem]:
        playback = self._playback
        for item in self._read_preview():
            yield item
        while True:
            self._advance_position()
            try:
                for item in self._read_due_items():
                    yield item
            except LogRewrittenError:
                self._seek_from_start(playback["position"])
            if self._seek_target is not None:
                continue
            if not self._upcoming_events and self.kind != "demo":
                playback["paused"] = True
            yield PlaybackChanged(playback)
            yield Loading(None)
            should_restart = await self._wait_for_next_event()
            if should_restart:
                yield Reset()
                for item in self._read_preview():
                    yield item

    def _read_preview(self) -> Iterator[SourceItem]:
        """Yield the entire recording once, so that the page can show the timeline ahead of the position."""
        if self.kind == "demo":
            self._shift_to_present()
        self._reopen_log(self._reader.path)
        with suppress(LogRewrittenError):
            while self._read_next_batch():
                yield [event for _, event in self._upcoming_events]
                yield Loading(self._reader.progress)
                self._upcoming_events.clear()
        yield PreviewComplete()
        self._seek_from_start(self._playback["start"])

    def _shift_to_present(self) -> None:
        """Make the recording start now, because the demo's sessions are listed as live."""
        shift_seconds = round(time.time() - self._playback["start"])
        self.shift_seconds += shift_seconds
        self._playback["start"] += shift_seconds
        self._playback["end"] += shift_seconds

    def _seek_from_start(self, position: float) -> None:
        """Make the next `_read_due_items` reset the session, and read the log again up to `position`."""
        self._seek_target = position
        self._last_played_at = float("inf")

    def _read_due_items(self) -> Iterator[SourceItem]:
        """Perform a pending seek, and yield the events up to the position. Stop early if another seek is requested."""
        playback = self._playback
        is_seeking = self._seek_target is not None
        if self._seek_target is not None:
            if self._seek_target < self._last_played_at:
                self._reopen_log(self._reader.path)
                yield Reset()
            playback["position"] = self._seek_target
            self._seek_target = None
        position = float("inf") if playback["position"] >= playback["end"] else playback["position"]
        while self._seek_target is None and (self._upcoming_events or self._read_next_batch()):
            due_events = []
            while self._upcoming_events and self._upcoming_events[0][0] <= position:
                self._last_played_at, event = self._upcoming_events.popleft()
                due_events.append(event)
            if not due_events:
                return
            if is_seeking:
                self._position_updated_at = time.monotonic()
                yield Loading(self._reader.progress)
            yield due_events

    async def _wait_for_next_event(self) -> bool:
        """Wait until an event is due or a setting changes. Return True if the demo is to restart instead."""
        playback = self._playback
        if playback["paused"] or not self._is_enabled:
            await self._settings_changed.wait_and_clear()
            return False
        if not self._upcoming_events:
            return not await self._settings_changed.wait_and_clear(_DEMO_RESTART_DELAY_SECONDS)
        next_due_at, _ = self._upcoming_events[0]
        gap_seconds = (next_due_at - playback["position"]) / playback["speed"]
        if not await self._settings_changed.wait_and_clear(min(gap_seconds, _MAX_GAP_SECONDS)):
            playback["position"] = min(next_due_at, playback["end"])
            self._position_updated_at = time.monotonic()
        return False

    def _read_next_batch(self) -> bool:
        """Append the log's next events to `_upcoming_events`. Return False at the end of the log."""
        while (events := self._reader.read_events()) is not None:
            if shift := timedelta(seconds=self.shift_seconds):
                events = [replace(event, timestamp=event.timestamp and event.timestamp + shift) for event in events]
            if events:
                self._upcoming_events.extend(zip(_compute_due_times(events, self._clock), events, strict=True))
                return True
        self._reader.decoder.log_error_summary()
        return False

    def _reopen_log(self, log: Path) -> None:
        self._reader = LogReader(log)
        self._clock = TimestampReader()
        self._last_played_at = 0.0  # the due time of the last event that was yielded
        self._upcoming_events: deque[tuple[float, Event]] = deque()  # each with its due time

    def _advance_position(self) -> None:
        playback, now = self._playback, time.monotonic()
        if self._is_enabled and not playback["paused"]:
            played_seconds = (now - self._position_updated_at) * playback["speed"]
            playback["position"] = min(playback["position"] + played_seconds, playback["end"])
        self._position_updated_at = now


def _compute_due_times(events: list[Event], clock: TimestampReader) -> list[float]:
    """Return when each event is due: never after a later one, so that one wrong timestamp cannot stall the replay."""
    event_times = [clock.read_time(event) for event in events]
    return list(accumulate(reversed(event_times), min))[::-1]
