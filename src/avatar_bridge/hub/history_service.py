"""Answers the page's history queries. A subprocess indexes the logs, so that no card is delayed."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.subprocesses import CREATE_NO_WINDOW, SELF_COMMAND
from avatar_bridge.indexing.changes import find_changed_logs, is_project_assignment_due
from avatar_bridge.schema.history import HistoryView
from avatar_bridge.storage.async_store import AsyncStore
from avatar_bridge.storage.database import StoreError
from avatar_bridge.storage.history.history_queries import HistoryFilter
from avatar_bridge.storage.history.history_view import build_history_view
from avatar_bridge.storage.history.logs import erase_orphaned_tasks, has_orphaned_tasks, load_index_states

logger = logging.getLogger(__name__)

_MAX_INDEX_AGE_SECONDS = 5
_RETRY_DELAY_SECONDS = 60
_INDEXING_FAILED_MESSAGE = "Some logs could not be indexed. Run “avatar-bridge history” to see why."


class HistoryService:
    """Queries `store`, and keeps it current with the logs under `sessions_directories`.

    `get_recorded_logs` returns the logs that need no indexing, because `HistoryRecorder` saves their sessions.
    """

    def __init__(
        self, store: AsyncStore, sessions_directories: Collection[Path], get_recorded_logs: Callable[[], set[Path]]
    ) -> None:
        self.progress: float | None = None  # from 0 to 1, while the indexer runs
        self.problem: str | None = None  # for the user, if the indexer failed
        self._store = store
        self._sessions_directories = sessions_directories
        self._get_recorded_logs = get_recorded_logs
        self._indexer_started_at = 0.0
        self._updated_at = float("-inf")
        self._update_requested = AutoResetEvent()

    @property
    def is_current(self) -> bool:
        """Whether the store was compared with the logs within the last few seconds."""
        return time.monotonic() < self._updated_at + _MAX_INDEX_AGE_SECONDS

    async def query_history(self, history_filter: HistoryFilter, group_by: Literal["agent", "model"]) -> HistoryView:
        """Return the stored history for `history_filter` at once, and start an update. Raises StoreError."""
        view = await self._store.read(lambda connection: build_history_view(connection, history_filter, group_by))
        self._update_requested.set()
        return view

    async def run(self) -> None:
        """Update the store after each query, unless it is current. Run until cancelled."""
        while True:
            await self._update_requested.wait_and_clear()
            if not self.is_current:
                with suppress(StoreError):  # the next query reports it
                    await self._update_index()
                self._updated_at = time.monotonic()

    async def _update_index(self) -> None:
        index_states = await self._store.read(load_index_states)
        has_unassigned = await self._store.read(is_project_assignment_due)
        changes = await asyncio.to_thread(find_changed_logs, list(self._sessions_directories), index_states)
        # A deleted log is indexed even if its session is recorded, so that its text is erased.
        deleted_logs = {change.log for change in changes if not change.signature}
        excluded_logs = self._get_recorded_logs() - deleted_logs
        if has_unassigned or any(change.log not in excluded_logs for change in changes):
            has_failed_recently = self.problem and time.monotonic() < self._indexer_started_at + _RETRY_DELAY_SECONDS
            if not has_failed_recently:
                await self._run_indexer(excluded_logs)
        else:
            self.problem = None
        if await self._store.read(has_orphaned_tasks):
            await self._store.write(erase_orphaned_tasks)

    async def _run_indexer(self, excluded_logs: set[Path]) -> None:
        """Run the hidden `index` command, which prints its progress as one percentage per line."""
        self._indexer_started_at = time.monotonic()
        self.progress = 0.0
        indexer = await asyncio.create_subprocess_exec(
            *SELF_COMMAND,
            *map(str, ("index", *self._sessions_directories, "--but", *excluded_logs)),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=Path(sys.executable).anchor,
            creationflags=CREATE_NO_WINDOW,
        )
        try:
            assert indexer.stdout
            async for line in indexer.stdout:
                self.progress = int(line) / 100
            exit_status = await indexer.wait()
            self.problem = _INDEXING_FAILED_MESSAGE if exit_status else None
            if exit_status:
                logger.info("history.indexing_failed status=%d", exit_status)
        finally:
            self.progress = None
            if indexer.returncode is None:
                indexer.kill()
