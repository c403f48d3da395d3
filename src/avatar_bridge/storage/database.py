"""The `Store` class: opening, migrating and checking the SQLite file, and running transactions on it."""

import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
lazy import subprocess
lazy import threading

from avatar_bridge.common.directories import get_data_directory
from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import create_private_directory, get_file_signature
from avatar_bridge.storage import backups
from avatar_bridge.storage.migrations import APPLICATION_ID, MIGRATIONS
lazy from avatar_bridge.common.redaction import mask_secrets
lazy from avatar_bridge.common.subprocesses import CREATE_NO_WINDOW, SELF_COMMAND
lazy from avatar_bridge.storage.verbatim_messages import save_verbatim_text

Connection = sqlite3.Connection
IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"  # SQL for membership in a list that is bound as JSON
NO_LIMIT = -1  # as the value of an SQL LIMIT
MIN_SQLITE_VERSION = (3, 35, 0)  # for ON CONFLICT DO UPDATE with no conflict target
_MAX_FULL_CHECK_BYTES = 2 * 2**20
_MAX_INLINE_BACKUP_BYTES = 2**20
_BACKUP_CHECK_INTERVAL_SECONDS = 60
_UNTOUCHED_NOTE = "It was left untouched"
_DAMAGED_MESSAGE = (
    f"is damaged, or not an avatar-bridge store. {_UNTOUCHED_NOTE}; `avatar-bridge doctor` says how to restore it"
)


class StoreError(FileError):
    """The store is locked, full, read-only, damaged or too new."""


class DamagedStoreError(StoreError):
    """The file is damaged, or is not a store."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, _DAMAGED_MESSAGE)


def find_sqlite_problem() -> str | None:
    """Return why Python's SQLite cannot run our SQL, or None if it can."""
    required = f"avatar-bridge needs SQLite {'.'.join(map(str, MIN_SQLITE_VERSION))} or later with JSON functions"
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        return f"{required}, but this Python has {sqlite3.sqlite_version}"
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT * FROM json_each('[]')")  # optional before 3.38
        except sqlite3.OperationalError:
            return f"{required}, but this Python has {sqlite3.sqlite_version} without them"
    return None


class Store:
    """One SQLite file that several processes share. It opens on first use, and again after an error.

    It keeps SQLite's rollback journal, because writes are rare and that mode also works on a network drive.
    `lock_timeout_seconds` limits the wait for another process's lock. If `is_backup_enabled`, a transaction may start
    the daily backup.
    """

    def __init__(
        self, path: Path | None = None, *, lock_timeout_seconds: float = 5, is_backup_enabled: bool = True
    ) -> None:
        self.path = path or get_data_directory() / "store.sqlite3"
        self._lock_timeout_seconds = lock_timeout_seconds
        self._connection: Connection | None = None
        self._is_integrity_checked = False
        self._opened_inode: int | None = None
        self._open_count = 0
        self._next_backup_check_at = 0.0 if is_backup_enabled else float("inf")

    @contextmanager
    def read_transaction(self) -> Iterator[Connection]:
        """Yield a connection with an open read transaction. Raises StoreError."""
        with self._run_transaction("BEGIN") as db:
            yield db
        self.start_backup_if_due()

    @contextmanager
    def write_transaction(self) -> Iterator[Connection]:
        """Yield a connection that holds the write lock, and commit on success. Raises StoreError."""
        if not self._is_integrity_checked:
            with self.read_transaction() as db:
                self._check_integrity(db)
        with self._run_transaction("BEGIN IMMEDIATE") as db:
            yield db
        self.start_backup_if_due()

    def create_backup_if_due(self) -> None:
        """Back up the store, unless it is empty or has a backup from the last day. Raises StoreError."""
        if not (store_id := self._get_id_unless_empty()) or self._has_recent_backup(store_id):
            return
        try:
            with backups.create_temporary_backup(self.path) as draft, self._run_transaction("BEGIN IMMEDIATE") as db:
                if get_store_id(db) == store_id:  # else the file has been replaced meanwhile
                    backups.commit_backup(db, draft, store_id)
        except (sqlite3.Error, OSError) as error:
            raise self._convert_error(error) from None

    def get_data_version(self) -> tuple[int, int]:
        """Return a value that changes when another process writes or the file is replaced. Raises StoreError."""
        with self.read_transaction() as db:
            return self._open_count, db.execute("PRAGMA data_version").fetchone()[0]

    def close(self) -> None:
        """Close the connection. The next transaction opens a new one."""
        if self._connection:
            self._connection.close()
        self._connection = None
        self._is_integrity_checked = False

    @contextmanager
    def _run_transaction(self, begin_statement: str) -> Iterator[Connection]:
        if self._opened_inode != self._get_current_inode():  # the file was moved or replaced
            self.close()
        try:
            with self._connection or self._open_connection() as db:
                db.execute(begin_statement)
                self._read_format_version(db)  # a newer program may have migrated the file meanwhile
                yield db
        except (sqlite3.Error, OSError, StoreError) as error:
            self.close()
            if isinstance(error, StoreError):
                raise
            raise self._convert_error(error) from None

    def _convert_error(self, error: sqlite3.Error | OSError) -> StoreError:
        if isinstance(error, OSError):
            return StoreError(Path(error.filename or self.path), error)
        is_corrupt = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        if is_corrupt or str(error).startswith(("unsupported file format", "Could not decode")):
            return DamagedStoreError(self.path)
        return StoreError(self.path, str(error))

    def start_backup_if_due(self) -> None:
        """Make the daily backup, in the background if the store is large. Only `doctor` reports a failure."""
        if time.monotonic() < self._next_backup_check_at:
            return
        with suppress(StoreError, OSError):
            if not (store_id := self._get_id_unless_empty()):
                return
            self._next_backup_check_at = time.monotonic() + _BACKUP_CHECK_INTERVAL_SECONDS
            if self._has_recent_backup(store_id):
                return
            if self.path.stat().st_size <= _MAX_INLINE_BACKUP_BYTES:  # faster than starting a process
                self.create_backup_if_due()
            else:
                self._start_backup_process()

    def _start_backup_process(self) -> None:
        marker = create_private_directory(backups.get_backup_directory(self.path)) / ".last-attempt"
        if backups.is_recently_modified(marker, seconds=backups.RETRY_INTERVAL_SECONDS):
            return
        marker.touch(0o600)
        process = subprocess.Popen(
            [*SELF_COMMAND[:-1], "avatar_bridge.storage.backup_process", self.path.absolute()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=Path(sys.executable).anchor,
            creationflags=CREATE_NO_WINDOW,
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()  # reaps the process if this one outlives it

    def _has_recent_backup(self, store_id: str) -> bool:
        own_backups = backups.list_backups(self.path, store_id)
        return any(backups.is_recently_modified(path, seconds=backups.BACKUP_INTERVAL_SECONDS) for path in own_backups)

    def _get_id_unless_empty(self) -> str | None:
        with self._run_transaction("BEGIN") as db:
            has_rows = db.execute("SELECT 1 FROM agents UNION ALL SELECT 1 FROM sessions LIMIT 1").fetchone()
            return get_store_id(db) if has_rows else None

    def _get_current_inode(self) -> int | None:
        return signature[2] if (signature := get_file_signature(self.path)) else None

    def _open_connection(self) -> Connection:
        if problem := find_sqlite_problem():
            raise StoreError(self.path, problem)
        if not self.path.exists():
            create_private_directory(self.path.parent)
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        db = sqlite3.connect(
            self.path, timeout=self._lock_timeout_seconds, isolation_level=None, check_same_thread=False
        )
        db.row_factory = sqlite3.Row
        self._connection = db
        self._opened_inode = self._get_current_inode()
        self._open_count += 1
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = ON")  # a withdrawn message leaves no text in the file
        if self._read_format_version(db) < len(MIGRATIONS):
            self._migrate(db)
        vacuum_if_needed(db)
        return db

    def _migrate(self, db: Connection) -> None:
        db.create_function("mask_secrets", 1, lambda text: text and mask_secrets(text))
        db.create_function("save_verbatim_text", 1, save_verbatim_text)
        with db:
            db.execute("BEGIN IMMEDIATE")
            if 0 < (version := self._read_format_version(db)) < len(MIGRATIONS):
                with backups.create_temporary_backup(self.path) as draft:  # also checks for damage
                    backups.commit_backup(db, draft, f"format{version}")
            for step in MIGRATIONS[version:]:
                for statement in step:
                    if isinstance(statement, str):
                        db.execute(statement)
                    else:
                        statement(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _read_format_version(self, db: Connection) -> int:
        """Return the format of `db`. Raises StoreError if it is not a store, or has a newer format."""
        version, application_id, table_count = db.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if application_id != APPLICATION_ID and (application_id or table_count or version):
            raise DamagedStoreError(self.path)
        if version > len(MIGRATIONS):
            raise StoreError(self.path, f"has format {version}, from a newer avatar-bridge. {_UNTOUCHED_NOTE}; upgrade")
        return int(version)

    def _check_integrity(self, db: Connection) -> None:
        """Raise DamagedStoreError if SQLite's quick check fails.

        A large history takes seconds to check, so a large file has only those tables checked that no log can restore.
        """
        # The argument 1 checks all tables, and stops at the first error.
        check_arguments = ["agents", "signal_queue"] if self.path.stat().st_size > _MAX_FULL_CHECK_BYTES else ["1"]
        if any(db.execute(f"PRAGMA quick_check({argument})").fetchone()[0] != "ok" for argument in check_arguments):
            raise DamagedStoreError(self.path)
        self._is_integrity_checked = True


def get_store_id(db: Connection) -> str:
    """Return the random id that tells the backups of this store from those of another."""
    return str(db.execute("SELECT store_id FROM store_state").fetchone()[0])


def vacuum_if_needed(db: Connection) -> None:
    """Rebuild the file if its unused space may hold erased text. `db` must have no open transaction."""
    if db.execute("SELECT 1 FROM store_state WHERE needs_vacuum").fetchone():
        with suppress(sqlite3.OperationalError):  # locked, full or read-only: the next opening tries again
            db.execute("VACUUM")
            db.execute("UPDATE store_state SET needs_vacuum = 0")
