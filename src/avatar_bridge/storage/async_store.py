"""Runs store operations off the event loop, so that a locked database or a slow disk delays no card."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.files import get_file_signature
from avatar_bridge.common.watcher import FileWatcher
from avatar_bridge.storage.database import Connection, Store, StoreError
from avatar_bridge.storage.projects.project_store import resolve_returned_paths

STORE_RETRY_DELAY_SECONDS = 3  # how long a caller waits after a StoreError
_LOCK_TIMEOUT_SECONDS = 0.5
_MIN_CHECK_INTERVAL_SECONDS = 0.2  # the indexer writes many times a second
_RETURNED_PATH_CHECK_INTERVAL_SECONDS = 5
_BACKUP_CHECK_INTERVAL_SECONDS = 600


class AsyncStore:
    """Runs jobs on the store in order, in one thread."""

    def __init__(self) -> None:
        self.problem: str | None = None  # the error of the last write, if it failed
        self.on_problem_change: Callable[[], None] = lambda: None
        self._store = Store(lock_timeout_seconds=_LOCK_TIMEOUT_SECONDS, is_backup_enabled=False)
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")

    def run_job[T](self, job: Callable[[Store], T]) -> asyncio.Future[T]:
        """Queue `job`, which opens its own transactions, and return a future for its result."""
        return asyncio.get_running_loop().run_in_executor(self._executor, job, self._store)

    async def read[T](self, job: Callable[[Connection], T]) -> T:
        """Return the result of `job`, run in a read transaction. Raises StoreError."""

        def run_in_transaction(store: Store) -> T:
            with store.read_transaction() as connection:
                return job(connection)

        return await self.run_job(run_in_transaction)

    async def write[T](self, job: Callable[[Connection], T]) -> T:
        """Return the result of `job`, run in a write transaction, and update `problem`. Raises StoreError."""

        def run_in_transaction(store: Store) -> T:
            with store.write_transaction() as connection:
                return job(connection)

        try:
            result = await self.run_job(run_in_transaction)
        except StoreError as error:
            self._set_problem(str(error))
            raise
        self._set_problem(None)
        return result

    async def watch_changes(self, file_watcher: FileWatcher, on_change: Callable[[], None]) -> None:
        """Call `on_change` whenever another process has written to the store or has moved it. Run until cancelled.

        Also undo the takeover of a project whose path exists again, and start the daily backup.
        """
        path = self._store.path
        file_changed = AutoResetEvent()
        previous_version = None
        next_backup_check_at = time.monotonic() + _RETURNED_PATH_CHECK_INTERVAL_SECONDS
        with file_watcher.watch_state(lambda: get_file_signature(path), file_changed, paths=[path]):
            while True:
                await file_changed.wait_and_clear(_RETURNED_PATH_CHECK_INTERVAL_SECONDS)
                version = None
                has_returned_path = False
                with suppress(StoreError):
                    has_returned_path = await self.run_job(resolve_returned_paths)
                    version = await self.run_job(Store.get_data_version)
                if has_returned_path or version is None or version != previous_version:
                    previous_version = version
                    on_change()
                if time.monotonic() >= next_backup_check_at:
                    next_backup_check_at = time.monotonic() + _BACKUP_CHECK_INTERVAL_SECONDS
                    await asyncio.to_thread(self._start_backup_if_due)
                await asyncio.sleep(_MIN_CHECK_INTERVAL_SECONDS)

    def _set_problem(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            self.on_problem_change()

    def _start_backup_if_due(self) -> None:
        """Use a separate connection, so that no job queues behind a backup."""
        with closing(Store(self._store.path)) as store:
            store.start_backup_if_due()
