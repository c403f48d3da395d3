"""Creates the sessions that the hub follows, and closes those that are no longer needed."""

import asyncio
import gc
import time
from collections.abc import Iterator
from pathlib import Path

from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.common.watcher import FileWatcher
from avatar_bridge.copilot.home import find_log_by_prefix
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.hub.projects import ProjectRegistry
from avatar_bridge.hub.session import Session, SessionChange, SessionObserver
from avatar_bridge.sources.base import StoredInfoLoader
from avatar_bridge.sources.discovery import Discovery
from avatar_bridge.sources.extension import ExtensionSource
from avatar_bridge.sources.log import LogSource
from avatar_bridge.sources.replay import ReplaySource
from avatar_bridge.squad.roster import Roster

# After /clear, the extension of a terminal's next session (the successor) connects within this time.
SUCCESSOR_TIMEOUT_SECONDS = 3
_RESERVATION_TIMEOUT_SECONDS = SUCCESSOR_TIMEOUT_SECONDS  # the hub uses one timer for both
_GARBAGE_COLLECTION_DELAY_SECONDS = 5


class SessionRegistry:
    """An iterable of all open sessions. `projects` and the keyword arguments are passed to each `Session`."""

    def __init__(
        self,
        projects: ProjectRegistry,
        file_watcher: FileWatcher,
        *,
        on_change: SessionObserver,
        load_stored_info: StoredInfoLoader,
        has_session_list: bool,
        has_history: bool,
    ) -> None:
        self.by_log_id: dict[str, Session] = {}  # only the sessions that have a log id
        self._projects = projects
        self._file_watcher = file_watcher
        self._on_change = on_change
        self._load_stored_info = load_stored_info
        self._has_session_list = has_session_list
        self._has_history = has_history
        # Every open session, with the monotonic time at which its extension last disconnected.
        self._disconnect_times: dict[Session, float] = {}
        self._reservation_times: dict[Session, float] = {}
        self._garbage_collection_timer: asyncio.Handle | None = None

    def __iter__(self) -> Iterator[Session]:
        return iter(self._disconnect_times)

    @property
    def has_pending_timeouts(self) -> bool:
        """Whether a reservation or a wait for a successor has yet to expire."""
        return bool(self._reservation_times) or any(map(self.awaits_successor, self))

    def create_session(
        self, log_id: str | None, directory_tracker: WorkingDirectoryTracker | None, roster: Roster | None = None
    ) -> Session:
        """Register and return a new session, to which the caller attaches a source."""
        session = Session(
            log_id,
            directory_tracker,
            roster,
            projects=self._projects,
            on_change=self._on_change,
            load_stored_info=self._load_stored_info,
            has_session_list=self._has_session_list,
            has_history=self._has_history,
        )
        self._disconnect_times[session] = float("-inf")
        if log_id:
            self.by_log_id[log_id] = session
        return session

    async def attach_extension(self, extension: ExtensionSource) -> None:
        """Use `extension` as the source of its session until it disconnects. Then switch that session to its log."""
        hello = extension.hello
        log_id = replace_control_characters(hello.session_id)
        existing = self.by_log_id.get(log_id)
        if existing and existing.extension and existing.extension.hello.pid != hello.pid:
            log_id = f"{log_id}@{hello.pid}"  # "Resume anyway" opens one session in two terminals
        directory_tracker = WorkingDirectoryTracker(Path(hello.directory), "fallback")
        session = self.by_log_id.get(log_id) or self.create_session(log_id, directory_tracker)
        extension.on_focus = lambda: self._on_change(SessionChange(session))
        source_task = session.attach_source(extension, directory_tracker)
        extension.on_focus()
        await asyncio.wait([source_task])
        if session.source is extension:
            self._disconnect_times[session] = time.monotonic()
            session.attach_source(LogSource(Path(hello.log_path), self._file_watcher, extension.process_tag))

    def awaits_successor(self, session: Session) -> bool:
        """Return whether the extension of `session` has just disconnected, so that a successor may still connect."""
        return time.monotonic() < self._disconnect_times[session] + SUCCESSOR_TIMEOUT_SECONDS

    def open_session(self, id_prefix: str, discovery: Discovery, log: Path | None = None) -> Session:
        """Return the session whose id starts with `id_prefix`, and start following it if necessary.

        If `log` is given, `id_prefix` is the full id of its session. Raises BridgeError unless one session matches.
        """
        if session := self.by_log_id.get(id_prefix):
            return session
        log_id = id_prefix
        if not log:
            log_id, log = find_log_by_prefix(id_prefix, discovery.sessions_directories, self.by_log_id)
        return self.by_log_id.get(log_id) or self._follow_log(log_id, log, discovery.fallback_directory)

    def open_replay(self, id_prefix: str, discovery: Discovery, log: Path | None) -> Session:
        """Return a new session that replays `log`, or else the log that matches `id_prefix`. Raises BridgeError."""
        if not log:
            _, log = find_log_by_prefix(id_prefix, discovery.sessions_directories)
        source = ReplaySource(log, "replay", speed=1)
        session = self.create_session(None, WorkingDirectoryTracker(discovery.fallback_directory, "fallback"))
        session.attach_source(source)
        return session

    async def reload_if_moved(self, session: Session) -> None:
        """Reload `session` if its directory is missing and the store knows where its repository has moved."""
        if session.is_directory_missing and (log := session.source.log):
            stored_info = await self._load_stored_info(log)
            if stored_info.project and session.is_directory_missing and session in self._disconnect_times:
                session.attach_source(LogSource(log, self._file_watcher))

    def reserve_for_viewer(self, session: Session) -> Session:
        """Keep `session` open for a few seconds, while a viewer finishes connecting. Return `session`."""
        self._reservation_times[session] = time.monotonic()
        return session

    def synchronize_sessions(self, discovery: Discovery) -> None:
        """Follow each active log of `discovery`, and close the sessions that are no longer needed."""
        active_logs = discovery.active_logs
        for log_id in active_logs.keys() - self.by_log_id.keys():
            self._follow_log(log_id, active_logs[log_id], discovery.fallback_directory)
        cutoff = time.monotonic() - _RESERVATION_TIMEOUT_SECONDS
        self._reservation_times = {
            session: reserved_at for session, reserved_at in self._reservation_times.items() if reserved_at > cutoff
        }
        for session in list(self):
            if session.log_id not in active_logs and self._can_close(session):
                self._close_session(session)

    def _can_close(self, session: Session) -> bool:
        if session.has_viewers or session in self._reservation_times:
            return False
        if not session.log_id:  # a replay or a placeholder exists only for its viewer
            return True
        is_finished = session.source.kind == "log" and session.is_inactive and not session.is_loading
        return is_finished and not self.awaits_successor(session)

    def _close_session(self, session: Session) -> None:
        session.close()
        del self._disconnect_times[session]
        if session.log_id:
            self.by_log_id.pop(session.log_id, None)
        if not self._garbage_collection_timer:
            loop = asyncio.get_running_loop()
            self._garbage_collection_timer = loop.call_later(_GARBAGE_COLLECTION_DELAY_SECONDS, self._collect_garbage)

    def _collect_garbage(self) -> None:
        """Free closed sessions. They have reference cycles, and an automatic collection may be days away."""
        self._garbage_collection_timer = None
        gc.collect()

    def _follow_log(self, log_id: str, log: Path, fallback_directory: Path | None) -> Session:
        session = self.create_session(log_id, WorkingDirectoryTracker(fallback_directory, "fallback"))
        session.attach_source(LogSource(log, self._file_watcher))
        return session
