"""Follows a session's log. The cards equal those of a fresh read, even if the file is truncated or replaced."""

import os
import time
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from typing import override

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import get_file_signature
from avatar_bridge.common.processes import ProcessTag, is_running
from avatar_bridge.common.watcher import DEFAULT_WATCH_INTERVAL_SECONDS, FileWatcher, Watch
from avatar_bridge.copilot.events import Event
from avatar_bridge.copilot.locks import is_session_in_use
from avatar_bridge.copilot.logs import LogReader, LogRewrittenError, get_last_resume_time
from avatar_bridge.copilot.workspace import WORKSPACE_FILE_NAME, read_title_event
from avatar_bridge.sources.base import Liveness, LivenessState, Loading, Reset, Source, SourceItem, SourceProblem

_SILENCE_TIMEOUT_SECONDS = 300
_VIEWED_WATCH_INTERVAL_SECONDS = 0.025
_TITLE_WATCH_INTERVAL_SECONDS = 2
_LIVENESS_POLL_INTERVAL_SECONDS = 2


class LogSource(Source):
    """The events of the log at `path`, which need not exist yet. It never ends.

    `previous_process` is the Copilot process whose extension has just disconnected from this session, if any.
    """

    kind = "log"

    def __init__(self, path: Path, file_watcher: FileWatcher, previous_process: ProcessTag | None = None) -> None:
        self.log = path
        self._reader = LogReader(path)
        self._file_watcher = file_watcher
        self._previous_process = previous_process
        self._created_at = time.time()
        self._log_watch: Watch | None = None
        self._watch_interval_seconds = DEFAULT_WATCH_INTERVAL_SECONDS
        self._last_activity_at = 0.0
        self._resumed_at = 0.0
        self._has_caught_up = False

    @override
    def set_has_viewers(self, has_viewers: bool) -> None:
        self._watch_interval_seconds = _VIEWED_WATCH_INTERVAL_SECONDS if has_viewers else DEFAULT_WATCH_INTERVAL_SECONDS
        if self._log_watch:
            self._file_watcher.update_watch(self._log_watch, interval_seconds=self._watch_interval_seconds)

    @override
    async def read_items(self) -> AsyncGenerator[SourceItem]:
        path = self._reader.path
        workspace_file = path.with_name(WORKSPACE_FILE_NAME)
        changed = AutoResetEvent()
        with (
            self._file_watcher.watch_state(
                lambda: get_file_signature(path),
                changed,
                paths=[path],
                interval_seconds=self._watch_interval_seconds,
            ) as self._log_watch,
            self._file_watcher.watch_state(
                lambda: get_file_signature(workspace_file),
                changed,
                paths=[workspace_file],
                interval_seconds=_TITLE_WATCH_INTERVAL_SECONDS,
            ),
            self._file_watcher.watch_state(
                self._get_liveness, changed, interval_seconds=_LIVENESS_POLL_INTERVAL_SECONDS
            ),
        ):
            previous_title_key = None
            while True:
                for item in self._read_new_items():
                    yield item
                # A new reader means that the session was reset, and has lost its title.
                title_key = get_file_signature(workspace_file), self._reader
                if title_key != previous_title_key:
                    previous_title_key = title_key
                    yield [read_title_event(path)]
                yield Liveness(self._get_liveness())
                yield Loading(None)
                self._has_caught_up = True
                await changed.wait_and_clear()

    def _read_new_items(self) -> Iterator[SourceItem]:
        """Yield the events up to the current end of the log. Start again if it was rewritten or deleted."""
        problem = None
        try:
            while (events := self._reader.read_events()) is not None:
                self._update_activity_times(events)
                if not self._has_caught_up:
                    yield Loading(self._reader.progress)
                yield events
        except (LogRewrittenError, FileError) as error:
            is_missing = not os.path.lexists(self._reader.path)
            # A file that is only locked for a moment keeps its cards.
            if isinstance(error, LogRewrittenError) or (is_missing and self._reader.offset):
                self._reader = LogReader(self._reader.path)
                self._has_caught_up = False
                yield Reset()
                yield from self._read_new_items()
                return
            if not (is_missing and self._previous_process):  # Copilot creates no log before the first prompt
                problem = str(error)
        self._reader.decoder.log_error_summary()
        yield SourceProblem(problem)

    def _update_activity_times(self, events: list[Event]) -> None:
        self._resumed_at = get_last_resume_time(events) or self._resumed_at
        if self._has_caught_up:
            self._last_activity_at = time.time()
        elif events and events[-1].timestamp:
            self._last_activity_at = min(events[-1].timestamp.timestamp(), time.time())

    def _get_liveness(self) -> LivenessState:
        """Decide by the lock files, else by `previous_process`, else by the time since the last event."""
        has_content = self._reader.offset > 0
        is_in_use = is_session_in_use(self._reader.path.parent, self._resumed_at)
        if not is_in_use and self._previous_process and self._resumed_at < self._created_at:
            is_in_use = is_running(self._previous_process) and has_content
        if is_in_use is None and has_content:
            return "silent" if time.time() - self._last_activity_at > _SILENCE_TIMEOUT_SECONDS else "live"
        return "live" if is_in_use else "exited"
