"""Finds the sessions in Copilot's session-state directories, including those without an extension."""

import asyncio
import heapq
from collections.abc import Callable
from pathlib import Path

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.files import FileSignature, get_file_signature
from avatar_bridge.common.watcher import ALL_ENTRIES, FileWatcher
from avatar_bridge.sources.base import StoredInfoLoader
from avatar_bridge.sources.failures import has_failures
from avatar_bridge.sources.log_catalog import LogCatalog, LogInfo, scan_logs

_MAX_SCANNED_DIRECTORIES_PER_SECOND = 30  # on average, while nothing changes
_MIN_SCAN_INTERVAL_SECONDS = 2
_RESUME_CANDIDATE_COUNT = 20
_FAILURE_BATCH_BYTES = 64 * 2**20


class Discovery:
    """The recent logs under `sessions_directories`, which are session-state directories.

    `fallback_directory` is the project of a session whose own directory is not on this machine.
    """

    def __init__(self, sessions_directories: set[Path], fallback_directory: Path | None = None) -> None:
        self.sessions_directories = sessions_directories
        self.fallback_directory = fallback_directory
        self.active_logs: dict[str, Path] = {}  # of the sessions that may be live, by log id
        self.ready = asyncio.Event()  # set after the first scan
        self._catalog = LogCatalog({}, [])
        self._scan_requested = AutoResetEvent()
        self._is_failure_detection_enabled = False
        self._resume_candidates: list[LogInfo] = []

    @property
    def logs(self) -> dict[str, LogInfo]:
        """The recent logs by log id. A change replaces the dict, and never modifies it."""
        return self._catalog.logs

    def add_sessions_directory(self, sessions_directory: Path) -> None:
        """Scan `sessions_directory` too."""
        self.sessions_directories.add(sessions_directory)
        self._scan_requested.set()

    def enable_failure_detection(self) -> None:
        """Start filling in `LogInfo.has_failures`. That reads every log once, so it is off until there is a viewer."""
        if not self._is_failure_detection_enabled:
            self._is_failure_detection_enabled = True
            self._scan_requested.set()

    async def run(
        self, file_watcher: FileWatcher, on_change: Callable[[], None], load_stored_info: StoredInfoLoader
    ) -> None:
        """Keep `logs` and `active_logs` current until cancelled, and call `on_change` after each change."""
        with (
            file_watcher.watch_state(self._read_new_log_signatures, self._scan_requested) as new_log_watch,
            file_watcher.watch_state(
                self._has_resumed_session, self._scan_requested, interval_seconds=_MIN_SCAN_INTERVAL_SECONDS
            ) as resume_watch,
        ):
            while True:
                if await self._scan_sessions_directories():
                    on_change()
                root_entries = [root / ALL_ENTRIES for root in self.sessions_directories]
                file_watcher.update_watch(new_log_watch, paths=[*root_entries, *self._catalog.expected_logs])
                file_watcher.update_watch(resume_watch, paths=[info.path for info in self._resume_candidates])
                if self._is_failure_detection_enabled and await self._detect_failures(load_stored_info):
                    self._scan_requested.set()  # continue with the next batch
                    on_change()
                # There can be thousands of session directories, so the others are scanned instead of watched.
                interval_seconds = self._catalog.directory_count / _MAX_SCANNED_DIRECTORIES_PER_SECOND
                await self._scan_requested.wait_and_clear(max(_MIN_SCAN_INTERVAL_SECONDS, interval_seconds))

    async def _scan_sessions_directories(self) -> bool:
        """Update the catalog. Return True if it has changed, or if this is the first scan."""
        previous = self.logs, self.active_logs
        is_first_scan = not self.ready.is_set()
        self._catalog = await asyncio.to_thread(scan_logs, list(self.sessions_directories), self.logs)
        self.active_logs = {log_id: info.path for log_id, info in self.logs.items() if info.is_active}
        inactive = (info for info in self.logs.values() if not info.is_active)
        self._resume_candidates = heapq.nlargest(_RESUME_CANDIDATE_COUNT, inactive, key=lambda info: info.modified_at)
        self.ready.set()
        return is_first_scan or (self.logs, self.active_logs) != previous

    async def _detect_failures(self, load_stored_info: StoredInfoLoader) -> bool:
        """Fill in `has_failures` for the next batch of logs. Return False if no log was left."""
        if not (batch := _select_failure_batch(self.logs)):
            return False
        # The store remembers a crash after the lock file that showed it is removed.
        end_times = {
            log_id: (await load_stored_info(info.path)).ended_at
            for log_id, info in batch.items()
            if not info.has_shut_down
        }

        def read_batch() -> dict[str, LogInfo]:
            return {
                log_id: info._replace(has_failures=has_failures(info.path, end_times.get(log_id)))
                for log_id, info in batch.items()
            }

        self._catalog = self._catalog._replace(logs=self.logs | await asyncio.to_thread(read_batch))
        return True

    def _read_new_log_signatures(self) -> list[FileSignature]:
        """Return signatures that change when a session directory is added or removed, or gets its log."""
        return list(map(get_file_signature, [*map(str, self.sessions_directories), *self._catalog.expected_logs]))

    def _has_resumed_session(self) -> bool:
        """Check only the latest inactive logs, because a full scan is rare when there are many sessions."""
        return any(get_file_signature(info.path) != info.signature for info in self._resume_candidates)


def _select_failure_batch(logs: dict[str, LogInfo]) -> dict[str, LogInfo]:
    """Return the latest inactive `logs` whose `has_failures` is unknown, up to about `_FAILURE_BATCH_BYTES`."""
    unchecked_ids = [log_id for log_id, info in logs.items() if info.has_failures is None and not info.is_active]
    unchecked_ids.sort(key=lambda log_id: logs[log_id].modified_at, reverse=True)
    batch = {}
    byte_count = 0
    for log_id in unchecked_ids:
        batch[log_id] = logs[log_id]
        byte_count += logs[log_id].size_bytes
        if byte_count > _FAILURE_BATCH_BYTES:
            break
    return batch
