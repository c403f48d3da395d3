"""Saves sessions to the history while they run, because no log has the usage of a rewound turn or of `serve`."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.copilot.home import get_log_id
from avatar_bridge.engine.views.session_records import SessionRecord
from avatar_bridge.hub.session import Session, SessionChange
from avatar_bridge.storage.async_store import STORE_RETRY_DELAY_SECONDS, AsyncStore
from avatar_bridge.storage.database import Connection, StoreError
from avatar_bridge.storage.history import history_writer, logs

_DEBOUNCE_SECONDS = 1
# The share of time spent on building one session's records. They are built in full, so a long session is saved rarely.
_MAX_TIME_FRACTION = 0.01


class _PendingWrite(NamedTuple):
    records: list[SessionRecord]
    log: Path | None


class HistoryRecorder:
    """Builds the records of changed sessions, and writes them to `store`."""

    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._dirty_sessions: set[Session] = set()
        self._next_capture_at: WeakKeyDictionary[Session, float] = WeakKeyDictionary()
        self._captured_versions: WeakKeyDictionary[Session, object] = WeakKeyDictionary()
        # Keyed by stage, not by session, so that the records from after a rewind do not replace those from before it.
        self._pending_writes: dict[object, _PendingWrite] = {}
        self._fallback_session_id = f"stream-{os.urandom(4).hex()}"
        self._save_requested = AutoResetEvent()

    def handle_session_change(self, change: SessionChange) -> None:
        """Schedule the changed session to be saved. If its stage is closing, build its records at once."""
        session = change.session
        if change.is_closing:
            self._capture_records(session)
            self._save_requested.set()
        elif session not in self._dirty_sessions and not self._is_captured(session):
            self._dirty_sessions.add(session)
            self._save_requested.set()

    async def run(self) -> None:
        """Save the changed sessions, until cancelled."""
        timeout_seconds: float | None = None
        while True:
            await self._save_requested.wait_and_clear(timeout_seconds)
            await asyncio.sleep(_DEBOUNCE_SECONDS)
            if await self.flush_records() and await self._save_due_sessions():
                timeout_seconds = min(map(self._get_seconds_until_due, self._dirty_sessions), default=None)
            else:
                timeout_seconds = STORE_RETRY_DELAY_SECONDS

    async def flush_records(self) -> bool:
        """Write the captured records, and return whether all were saved. The others are kept for the next call."""
        for stage_token, pending_write in list(self._pending_writes.items()):
            try:
                await self._store.write(partial(_save_records, records=pending_write.records, log=pending_write.log))
            except StoreError:
                return False
            if self._pending_writes.get(stage_token) is pending_write:
                del self._pending_writes[stage_token]
        return True

    async def _save_due_sessions(self) -> bool:
        """Save each dirty session that is due. Return False at the first write that fails."""
        due_sessions = [session for session in self._dirty_sessions if self._get_seconds_until_due(session) <= 0]
        for session in due_sessions:
            if session not in self._dirty_sessions:  # it was closed during an earlier write
                continue
            started_at = time.monotonic()
            self._capture_records(session)
            self._next_capture_at[session] = started_at + (time.monotonic() - started_at) / _MAX_TIME_FRACTION
            if not await self.flush_records():
                return False
        return True

    def _get_seconds_until_due(self, session: Session) -> float:
        return self._next_capture_at.get(session, 0) - time.monotonic()

    def _is_captured(self, session: Session) -> bool:
        return self._captured_versions.get(session) == session.stage.queries.version

    def _capture_records(self, session: Session) -> None:
        """Build the records of `session`, and queue them for `flush_records`."""
        self._dirty_sessions.discard(session)
        if session.is_loading or self._is_captured(session):
            return
        version = self._captured_versions[session] = session.stage.queries.version
        log = session.source.log
        default_session_id = get_log_id(log) if log else self._fallback_session_id
        if records := session.stage.queries.build_session_records(default_session_id):
            stage_token = version[0]
            self._pending_writes[stage_token] = _PendingWrite(records, log)


def _save_records(connection: Connection, records: list[SessionRecord], log: Path | None) -> None:
    # The log may be deleted, or not written yet. Then the usage is stored without any text.
    existing_log = log if log and os.path.isfile(log) else None
    if existing_log:
        logs.mark_log_stale(connection, existing_log)
    elif log:
        logs.erase_log_text(connection, log)
        logs.erase_orphaned_tasks(connection)
    if log and logs.has_assigned_project(connection, log):  # only the indexer reads it with that project's team
        return
    for record in records:
        # Leave a known session without a project to the indexer, which can resolve a missing directory.
        if record.project or not logs.find_session_log(connection, record.session_id):
            history_writer.save_session(connection, record, existing_log)
