"""Detects changes of files, with one watchfiles watcher for the whole process.

A file system event only triggers a check: a watch reports a change when its `read_state` returns a new value. So a
duplicate or irrelevant event is harmless, and a timer can run the same check where there are no events:

- for a state that is not a file, such as process liveness;
- on Windows, which reports no write to a file that its writer keeps open, and where a watch blocks renaming the
  directories above it;
- while watchfiles is starting, or has failed, for example at an inotify limit;
- for a change that no event announced, as on a network drive or in WSL's /mnt. Every watch is checked every 2 seconds
  to find those, and is then polled until its events arrive again.

The `force_polling` of watchfiles 1.3 cannot replace that timer. It compares modification times in whole seconds, so it
misses a write in the same second as the previous one.
"""

import asyncio
import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

lazy import watchfiles

from avatar_bridge.common.concurrency import AutoResetEvent

logger = logging.getLogger(__name__)

DEFAULT_WATCH_INTERVAL_SECONDS = 0.25
ALL_ENTRIES = "*"  # the watched path `directory/*` stands for the directory's list of entries

_USES_FILE_EVENTS = sys.platform != "win32"
_MISSED_EVENT_CHECK_INTERVAL_SECONDS = 2
_START_DELAY_SECONDS = 0.5  # importing watchfiles takes 10 ms, which would delay the server's start
_RETRY_DELAY_SECONDS = 10
# watchfiles looks for events once per step, and reports them after one or two steps.
_STEPS_PER_INTERVAL = 4
_EARLY_POLL_FACTOR = 0.8  # a watch that is almost due is checked with the others, because a wakeup costs more


@dataclass(slots=True, eq=False)
class Watch:
    """A handle for `FileWatcher.update_watch`. `FileWatcher.watch_state` describes the first four fields."""

    read_state: Callable[[], object]
    changed: AutoResetEvent
    paths: frozenset[str]
    interval_seconds: float
    last_state: object
    last_checked_at: float = 0
    has_missed_event: bool = False  # the timer found its last change, and no event did

    def check_state(self) -> bool:
        """Set `changed` and return True if the state differs from that of the previous check."""
        self.last_checked_at = time.monotonic()
        state = self.read_state()
        if state == self.last_state:
            return False
        self.last_state = state
        self.changed.set()
        return True


class FileWatcher:
    """Holds all watches of the process. They are checked while `run` is running."""

    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._listener: _EventListener | None = None
        self._is_listening = False  # events arrive for the current paths of all watches
        self._timer_wakeup = asyncio.Event()

    @contextmanager
    def watch_state(
        self,
        read_state: Callable[[], object],
        changed: AutoResetEvent,
        *,
        paths: Iterable[Path | str] = (),
        interval_seconds: float = DEFAULT_WATCH_INTERVAL_SECONDS,
    ) -> Iterator[Watch]:
        """Inside the context, set `changed` within about `interval_seconds` after `read_state` returns a new value.

        `paths` are the files on which the state depends; they need not exist. Without `paths`, it is polled.
        """
        watch = Watch(read_state, changed, frozenset(map(str, paths)), interval_seconds, read_state())
        self._watches.add(watch)
        self._restart_listener()
        try:
            yield watch
        finally:
            self._watches.remove(watch)
            self._restart_listener()

    def update_watch(
        self, watch: Watch, *, paths: Iterable[Path | str] | None = None, interval_seconds: float | None = None
    ) -> None:
        """Replace the `paths` or the `interval_seconds` of `watch`."""
        previous = watch.paths, watch.interval_seconds
        if paths is not None:
            watch.paths = frozenset(map(str, paths))
        if interval_seconds is not None:
            watch.interval_seconds = interval_seconds
        if (watch.paths, watch.interval_seconds) != previous:
            self._restart_listener()

    async def run(self) -> None:
        """Check the watches until cancelled."""
        async with asyncio.TaskGroup() as task_group:
            if _USES_FILE_EVENTS:
                task_group.create_task(self._run_listener())
            task_group.create_task(self._run_timer())

    async def _run_listener(self) -> None:
        """Run one listener at a time. watchfiles cannot change its paths or its step, so a change needs a new one."""
        await asyncio.sleep(_START_DELAY_SECONDS)
        previous_error = None
        while True:
            paths_by_watch = {watch: watch.paths for watch in self._watches if watch.paths}
            if not paths_by_watch:
                await asyncio.sleep(_START_DELAY_SECONDS)
                continue
            self._listener = _EventListener(
                paths_by_watch, on_start=self._handle_listener_start, on_events=self._handle_events
            )
            try:
                await asyncio.to_thread(self._listener.listen)
            except (OSError, RuntimeError, UnicodeError) as error:  # the last two for a name that is not UTF-8
                if type(error) is not previous_error:
                    logger.info("watcher.polling error=%r", error)
                previous_error = type(error)
                self._restart_listener()
                await asyncio.sleep(_RETRY_DELAY_SECONDS)
            finally:
                self._restart_listener()

    def _restart_listener(self) -> None:
        """Stop the current listener, and poll until `_run_listener` has started the next one."""
        if self._listener:
            self._listener.stop()
        self._is_listening = False
        self._timer_wakeup.set()

    def _handle_listener_start(self, listener: _EventListener) -> None:
        if not listener.is_stopped:
            self._is_listening = True
            for watch in self._watches:  # a change just before the start had no event
                watch.check_state()

    def _handle_events(self, watches: Collection[Watch]) -> None:
        for watch in self._watches.intersection(watches):
            if watch.check_state():
                watch.has_missed_event = False

    async def _run_timer(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            for watch in self._watches:
                due_at = watch.last_checked_at + self._get_poll_interval(watch) * _EARLY_POLL_FACTOR
                if time.monotonic() >= due_at and watch.check_state() and self._is_listening:
                    watch.has_missed_event = True
            interval_seconds = min([_MISSED_EVENT_CHECK_INTERVAL_SECONDS, *map(self._get_poll_interval, self._watches)])
            timer = loop.call_later(interval_seconds, self._timer_wakeup.set)  # cheaper than a timeout's exception
            await self._timer_wakeup.wait()
            self._timer_wakeup.clear()
            timer.cancel()

    def _get_poll_interval(self, watch: Watch) -> float:
        if self._is_listening and watch.paths and not watch.has_missed_event:
            return max(watch.interval_seconds, _MISSED_EVENT_CHECK_INTERVAL_SECONDS)
        return watch.interval_seconds


class _EventListener:
    """One run of watchfiles for `paths_by_watch`. Create it on the event loop, where it calls its callbacks.

    It watches the nearest existing directory above each path, not recursively. A directory's watch also reports a file
    that is created or atomically replaced, which a watch of the file itself would not.
    """

    def __init__(
        self,
        paths_by_watch: Mapping[Watch, Collection[str]],
        *,
        on_start: Callable[[_EventListener], None],
        on_events: Callable[[Collection[Watch]], None],
    ) -> None:
        self.is_stopped = False
        self._loop = asyncio.get_running_loop()
        self._has_started = False
        self._paths_by_watch = paths_by_watch
        self._step_seconds = min(watch.interval_seconds for watch in paths_by_watch) / _STEPS_PER_INTERVAL
        self._on_start = on_start
        self._on_events = on_events

    def stop(self) -> None:
        """Make `listen` return within one step."""
        self.is_stopped = True

    def is_set(self) -> bool:
        """Implement the `stop_event` of watchfiles. The first call is the only sign that its watches are in place."""
        if not self._has_started:
            self._has_started = True
            self._loop.call_soon_threadsafe(self._on_start, self)
        return self.is_stopped

    def listen(self) -> None:
        """Block until `stop`, or until other directories must be watched. Raises the errors of watchfiles."""
        watches_by_path: defaultdict[str, set[Watch]] = defaultdict(set)
        directories: set[str] = set()
        missing_directories: set[str] = set()
        for watch, paths in self._paths_by_watch.items():
            for path in paths:
                real_path = os.path.normcase(os.path.realpath(path))
                watches_by_path[real_path].add(watch)
                for parent in map(str, Path(real_path).parents):
                    if os.path.isdir(parent):
                        directories.add(parent)
                        break
                    missing_directories.add(parent)
        if not directories:
            raise FileNotFoundError("no watched path is on an existing drive")
        for changes in watchfiles.watch(
            *directories,
            watch_filter=None,
            debounce=0,
            step=max(1, int(self._step_seconds * 1000)),
            stop_event=self,
            rust_timeout=0,
            force_polling=False,  # the default on WSL is True
            recursive=False,
            ignore_permission_denied=False,
        ):
            affected_watches: set[Watch] = set()
            for change, changed_path in changes:
                path = os.path.normcase(changed_path)
                if path in missing_directories or (path in directories and change != watchfiles.Change.modified):
                    self.stop()  # a directory was created, removed or replaced
                entries_path = str(Path(path).parent / ALL_ENTRIES)
                affected_watches.update(watches_by_path.get(path, ()), watches_by_path.get(entries_path, ()))
            if affected_watches:
                self._loop.call_soon_threadsafe(self._on_events, affected_watches)
            if self.is_stopped:
                return
