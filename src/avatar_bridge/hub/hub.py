"""The hub connects a server's sessions to its viewers and to its services.

A service, such as `HistoryRecorder`, is added in two lists of `Hub`:

- `_session_observers` has its method that receives each `SessionChange`. That method only records what is to be done.
- `run_services` has its background job, which does the slow work and is restarted after an error.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.watcher import FileWatcher
from avatar_bridge.config.watcher import ConfigWatcher
from avatar_bridge.control.delivery import MessageDispatcher
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.hub.broadcaster import Subscriber
from avatar_bridge.hub.history_service import HistoryService
from avatar_bridge.hub.projects import ProjectRegistry
from avatar_bridge.hub.recorder import HistoryRecorder
from avatar_bridge.hub.session import Session, SessionChange, SessionObserver
from avatar_bridge.hub.session_list import SessionList
from avatar_bridge.hub.session_registry import SUCCESSOR_TIMEOUT_SECONDS, SessionRegistry
from avatar_bridge.hub.session_selector import SessionSelector, find_last_used_session, get_foreground_sessions
from avatar_bridge.hub.terminals import ApproverRegistry
from avatar_bridge.sources.base import Source
from avatar_bridge.sources.discovery import Discovery
from avatar_bridge.storage.async_store import AsyncStore
from avatar_bridge.storage.database import StoreError
from avatar_bridge.storage.history.logs import StoredSessionInfo, find_session_log, get_stored_session_info

logger = logging.getLogger(__name__)

_MIN_REFRESH_INTERVAL_SECONDS = 0.1
_JOB_RESTART_DELAY_SECONDS = 2


class Viewer(Subscriber, Protocol):
    """A client of the page's socket. It is subscribed to `session`, which `selector` determines."""

    selector: SessionSelector
    session: Session

    def send_if_changed(self, topic: str, message: bytes) -> None:
        """Send `message`, which is not part of the snapshot, unless it equals the previous message of `topic`."""


class Hub:
    """The sessions, viewers and services of one server.

    With a `discovery` it follows all of Copilot's sessions; without one, only the session that its creator adds.
    `is_shared_sidecar` is true in the sidecar, to which the extensions connect. `has_history` is false in the demo.
    """

    def __init__(
        self, discovery: Discovery | None = None, *, is_shared_sidecar: bool = False, has_history: bool = True
    ) -> None:
        self.has_history = has_history
        self.last_viewer_left_at = 0.0  # the monotonic time at which a viewer last disconnected
        self.discovery = discovery
        self.store = AsyncStore()
        self.file_watcher = FileWatcher()
        self.config_watcher = ConfigWatcher()
        self.viewers: set[Viewer] = set()
        self.approvers = ApproverRegistry()
        self._projects = ProjectRegistry(self.store, self.file_watcher)
        self._refresh_requested = AutoResetEvent()
        self._delivery_inputs: WeakKeyDictionary[Session, object] = WeakKeyDictionary()
        self.store.on_problem_change = self._refresh_requested.set
        self.config_watcher.observers.append(self._refresh_requested.set)
        self.sessions = SessionRegistry(
            self._projects,
            self.file_watcher,
            on_change=self._handle_session_change,
            load_stored_info=self._load_stored_info,
            has_session_list=bool(discovery),
            has_history=has_history,
        )

        self.history = HistoryService(
            self.store, discovery.sessions_directories if discovery else (), self._get_recorded_logs
        )
        self.session_list = SessionList(self.sessions)
        self.dispatcher = MessageDispatcher(
            self.store, self.sessions, self._refresh_requested.set, is_shared_sidecar=is_shared_sidecar
        )
        self._recorder = HistoryRecorder(self.store)
        # They are called in this order, and never for a replay or the demo.
        self._session_observers: list[SessionObserver] = [
            self._recorder.handle_session_change,
            self.session_list.handle_session_change,
            self._notify_first_run,
            self._wake_dispatcher_if_needed,
        ]

    @asynccontextmanager
    async def run_services(self) -> AsyncIterator[None]:
        """Run the background jobs inside the context. On exit, close all sessions and save their history."""
        jobs: list[Callable[[], Awaitable[None]]] = [self.file_watcher.run, self._refresh_viewers]
        if self.has_history:  # the demo must not even open the store, which would migrate it
            jobs += [self._recorder.run, self.dispatcher.run, self.history.run]
            jobs.append(partial(self.store.watch_changes, self.file_watcher, self._handle_store_change))
            jobs.append(partial(self.config_watcher.run, self.file_watcher))
        if self.discovery:
            jobs.append(
                partial(self.discovery.run, self.file_watcher, self._refresh_requested.set, self._load_stored_info)
            )
        try:
            async with asyncio.TaskGroup() as task_group:
                tasks = [task_group.create_task(_run_with_restarts(job)) for job in jobs]
                yield
                for task in tasks:
                    task.cancel()
        finally:
            for session in self.sessions:
                session.close()
            await self._recorder.flush_records()

    async def find_session(self, selector: SessionSelector) -> Session:
        """Return the session for `selector`, or an empty placeholder if none matches yet.

        Raises BridgeError if `selector.log_id` is unknown or ambiguous.
        """
        if not (discovery := self.discovery):
            return self._get_only_session(selector)
        await discovery.ready.wait()
        if selector.log_id:
            open_log = self.sessions.open_replay if selector.is_replay else self.sessions.open_session
            session = open_log(selector.log_id, discovery, await self._find_stored_log(selector))
            await self.sessions.reload_if_moved(self.sessions.reserve_for_viewer(session))
        elif not selector.is_home_page and (selected := self._select_session(selector, discovery)):
            session = selected
        else:
            session = self.sessions.create_session(None, WorkingDirectoryTracker(selector.directory, "always"))
            session.attach_source(Source())
        self._refresh_requested.set()
        return self.sessions.reserve_for_viewer(session)

    def add_viewer(self, viewer: Viewer) -> None:
        """Register `viewer`, and send it the current state."""
        self.viewers.add(viewer)
        if self.discovery:
            self.discovery.enable_failure_detection()
        self.send_snapshot(viewer)
        self._refresh_requested.set()

    def send_snapshot(self, viewer: Viewer) -> None:
        """Send `viewer` a snapshot of its session, that session's messages, and the session list."""
        viewer.session.subscribe(viewer)
        self._send_lists([viewer])

    def remove_viewer(self, viewer: Viewer) -> None:
        """Unregister `viewer`."""
        self.viewers.discard(viewer)
        viewer.session.unsubscribe(viewer)
        self.last_viewer_left_at = time.monotonic()
        self._refresh_requested.set()

    async def wait_until_loaded(self) -> None:
        """Wait until all sessions have loaded, up to the default timeout of `Session.wait_until_loaded`."""
        await asyncio.gather(*(session.wait_until_loaded() for session in self.sessions if session.is_loading))

    def _get_only_session(self, selector: SessionSelector) -> Session:
        [session] = self.sessions
        known_ids = filter(None, (session.log_id, session.stage.queries.build_summary().session_id))
        if selector.log_id and not any(known_id.startswith(selector.log_id) for known_id in known_ids):
            raise BridgeError(f"this server has no session {selector.log_id}")
        return session

    async def _find_stored_log(self, selector: SessionSelector) -> Path | None:
        """Return the log's path from the store, because an imported log can be outside Copilot's directories."""
        if self.has_history and (selector.is_replay or selector.log_id not in self.sessions.by_log_id):
            with suppress(StoreError):
                return await self.store.read(partial(find_session_log, session_id=selector.log_id))
        return None

    async def _load_stored_info(self, log: Path) -> StoredSessionInfo:
        if self.has_history:
            with suppress(StoreError):
                return await self.store.read(partial(get_stored_session_info, log=log))
        return StoredSessionInfo()

    def _get_recorded_logs(self) -> set[Path]:
        return {session.source.log for session in self.sessions if session.source.log and not session.is_inactive}

    def _select_session(self, selector: SessionSelector, discovery: Discovery) -> Session | None:
        """Return the session that currently matches a `selector` without `log_id`, or None."""
        if selector.terminal_pid:
            return get_foreground_sessions(self.sessions).get(selector.terminal_pid)
        if selector.directory:
            return find_last_used_session(selector.directory, self.sessions)
        if not self.has_history:  # the demo
            return next(iter(self.sessions))
        if live_entries := self.session_list.list_live_sessions():
            log_id = live_entries[0]["logId"]
        elif logs := discovery.logs:
            log_id = max(logs, key=lambda candidate: logs[candidate].modified_at)
        else:
            return None
        try:
            return self.sessions.open_session(log_id, discovery)
        except BridgeError:  # its log has just been deleted
            return None

    async def _refresh_viewers(self) -> None:
        """Keep the set of sessions, each viewer's session and the lists current, until cancelled."""
        while True:
            timeout_seconds = SUCCESSOR_TIMEOUT_SECONDS if self.sessions.has_pending_timeouts else None
            await self._refresh_requested.wait_and_clear(timeout_seconds)
            if self.discovery:
                for viewer in self.viewers:
                    self._switch_session_if_needed(viewer, self.discovery)
                self.sessions.synchronize_sessions(self.discovery)
            for session in self.sessions:
                session.set_notices("store", [self.store.problem] if self.store.problem else [])
                session.set_notices("config", self._list_config_notices())
            self._send_lists(self.viewers)
            await asyncio.sleep(_MIN_REFRESH_INTERVAL_SECONDS)

    def _list_config_notices(self) -> list[str]:
        problem = self.config_watcher.problem
        return [f"{problem}. Its last valid content stays in force."] if problem else []

    def _switch_session_if_needed(self, viewer: Viewer, discovery: Discovery) -> None:
        selector, current = viewer.selector, viewer.session
        if selector.log_id or selector.is_home_page:
            return
        if current.log_id and not (selector.terminal_pid or selector.directory):
            return  # an empty selector keeps the first session that it matched
        selected = self._select_session(selector, discovery)
        if not selected or selected is current:
            return
        extension = selected.extension
        was_just_focused = extension and extension.focused_at > time.time() - SUCCESSOR_TIMEOUT_SECONDS
        if was_just_focused or not self.sessions.awaits_successor(current):
            current.unsubscribe(viewer)
            viewer.session = selected
            self.send_snapshot(viewer)

    def _send_lists(self, viewers: Collection[Viewer]) -> None:
        """Send each of `viewers` its session's messages and the session list, if they have changed."""
        session_list = self.session_list.encode_message(self.discovery.logs) if self.discovery and viewers else None
        for viewer in viewers:
            if messages := self.dispatcher.message_lists.get(viewer.session):
                viewer.send_if_changed("messages", messages)
            if session_list:
                viewer.send_if_changed("logs", session_list)

    def _handle_session_change(self, change: SessionChange) -> None:
        self._refresh_requested.set()
        if change.session.source.kind in ("live", "log"):
            for observer in self._session_observers:
                observer(change)

    def _notify_first_run(self, change: SessionChange) -> None:
        if (extension := change.session.extension) and any(run.is_live for run in change.runs):
            extension.notify_first_run(has_viewers=bool(self.viewers))

    def _wake_dispatcher_if_needed(self, change: SessionChange) -> None:
        """Wake the dispatcher if `change` can affect the delivery of a message."""
        session = change.session
        inputs = session.source, session.is_loading, session.project and session.project.team.roster
        if any(run.is_member for run in change.runs) or self._delivery_inputs.get(session) != inputs:
            self._delivery_inputs[session] = inputs
            self.dispatcher.wakeup_event.set()

    def _handle_store_change(self) -> None:
        self._projects.reload_teams()
        self.dispatcher.wakeup_event.set()


async def _run_with_restarts(job: Callable[[], Awaitable[None]]) -> None:
    """Run `job` until cancelled. An error in one session or file must not end the sidecar of all terminals."""
    while True:
        try:
            await job()
        except Exception:
            logger.exception("job.failed")
            await asyncio.sleep(_JOB_RESTART_DELAY_SECONDS)
