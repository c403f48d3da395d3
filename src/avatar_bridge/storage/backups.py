"""Backups of the store. Each is a complete store that can be copied over a damaged one.

A backup holds no text from logs, no credential and no withdrawn text. None of its messages is waiting, because it may
have been delivered since.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
lazy import tempfile

from avatar_bridge.common.files import create_private_directory
lazy from avatar_bridge.common.redaction import mask_secrets

BACKUP_INTERVAL_SECONDS = 24 * 3600
RETRY_INTERVAL_SECONDS = 3600
MAX_BACKUP_COUNT = 5  # of the current store, and as many again of earlier stores and formats

_RESTORED_NOTE = "It was restored from a backup, and may have been delivered. Send it again if it was not."
# Each statement, with the first format that has its columns.
_SANITIZING_STATEMENTS = (
    (1, "DELETE FROM controller_registrations"),
    (1, "UPDATE signal_queue SET body = '', sent_text = NULL WHERE state = 'withdrawn'"),
    (1, "UPDATE signal_queue SET body = mask_secrets(body), sent_text = mask_secrets(coalesce(sent_text, ''))"),
    (2, f"UPDATE signal_queue SET note = '{_RESTORED_NOTE}' WHERE state = 'waiting'"),
    (1, "UPDATE signal_queue SET state = 'unknown', controller = NULL WHERE state = 'waiting'"),
    (1, "UPDATE signal_queue SET state = 'unknown' WHERE state IN ('sending', 'sent')"),
    (2, "UPDATE signal_queue SET task = NULL"),
    (2, "UPDATE sessions SET title = NULL, branch = NULL"),
    (2, "UPDATE runs SET task = NULL"),
    (2, "DELETE FROM files"),
    (2, "UPDATE logs SET stale = 1"),
)


class IntegrityCheckError(sqlite3.DatabaseError):
    """`PRAGMA integrity_check` has found damage."""

    sqlite_errorname = "SQLITE_CORRUPT"


def check_integrity(db: sqlite3.Connection) -> None:
    """Check every table and index of `db`. Raises sqlite3.DatabaseError if one is damaged."""
    if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise IntegrityCheckError


def get_backup_directory(store_path: Path) -> Path:
    """Return the directory that holds the backups of the store at `store_path`."""
    return store_path.with_name("backups")


def list_backups(store_path: Path, series: str = "*") -> list[Path]:
    """Return the backups of `series`, newest first. A series is a store's id, or "format" and a migrated format."""
    return sorted(get_backup_directory(store_path).glob(f"{store_path.stem}-*-{series}.sqlite3"), reverse=True)


def list_backups_of_earlier_stores(db: sqlite3.Connection) -> list[Path]:
    """Return the daily backups of the stores that were created before that of `db`, newest first.

    A store that was created later and then replaced by a restored backup is not among them.
    """
    created_at = _get_creation_time(db)
    earlier_backups = []
    for path in list_backups(_get_store_path(db)):
        with suppress(sqlite3.Error), _connect(path) as backup_db:  # an older format has no creation time
            if _get_creation_time(backup_db) < created_at:
                earlier_backups.append(path)
    return earlier_backups


def _get_creation_time(db: sqlite3.Connection) -> float:
    return float(db.execute("SELECT created_at FROM store_state").fetchone()[0])


def is_backup_intact(backup: Path) -> bool:
    """Return whether the file `backup` is a store that passes the integrity check."""
    with suppress(sqlite3.Error), _connect(backup) as db:
        check_integrity(db)
        return bool(db.execute("PRAGMA user_version").fetchone()[0])
    return False


def is_recently_modified(path: Path, *, seconds: float) -> bool:
    """Return whether `path` was modified within `seconds` of now, in either direction: the clock may step back."""
    with suppress(OSError):
        return abs(time.time() - path.stat().st_mtime) < seconds
    return False


@contextmanager
def create_temporary_backup(store_path: Path) -> Iterator[Path]:
    """Yield a checked and sanitized copy of the store, for `commit_backup`. Raises OSError or sqlite3.Error."""
    directory = create_private_directory(get_backup_directory(store_path))
    for abandoned_draft in directory.glob(".draft-*"):
        if not is_recently_modified(abandoned_draft, seconds=RETRY_INTERVAL_SECONDS):
            abandoned_draft.unlink(missing_ok=True)
    # SQLite deletes a temporary database when the process exits, so a crash leaves no unsanitized copy.
    with closing(sqlite3.connect("", isolation_level=None)) as copy:
        with _connect(store_path) as source:
            # `backup` alone would wait for a lock without a timeout.
            source.execute("BEGIN")
            format_number = source.execute("PRAGMA user_version").fetchone()[0]
            source.backup(copy)
        check_integrity(copy)
        copy.create_function("mask_secrets", 1, mask_secrets)
        for first_format, statement in _SANITIZING_STATEMENTS:
            if format_number >= first_format:
                copy.execute(statement)
        descriptor, name = tempfile.mkstemp(dir=directory, prefix=".draft-")
        os.close(descriptor)
        try:
            copy.execute("VACUUM INTO ?", [name])  # omits the free pages
            with Path(name).open("rb+") as file:
                os.fsync(file.fileno())
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


def commit_backup(db: sqlite3.Connection, draft: Path, series: str) -> None:
    """Make `draft` the newest backup of `series`, and delete surplus backups.

    `db` must hold the store's write lock, so that no withdrawal is missed. Raises OSError or sqlite3.Error.
    """
    store_path = _get_store_path(db)
    _erase_withdrawn_text(db, draft)
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    backup = draft.replace(draft.with_name(f"{store_path.stem}-{timestamp}-{series}.sqlite3"))
    own_backups = [path for path in list_backups(store_path, series) if path != backup]
    # The backups of a newly created store never displace those of the previous store.
    other_backups = [path for path in list_backups(store_path) if _get_series(path) != series]
    newest_of_series = {_get_series(path): path for path in reversed(other_backups)}.values()
    other_backups.sort(key=lambda path: (path in newest_of_series, path.stat().st_size), reverse=True)
    for path in (*own_backups[MAX_BACKUP_COUNT - 1 :], *other_backups[MAX_BACKUP_COUNT:]):
        path.unlink(missing_ok=True)


def erase_withdrawn_text_in_backups(db: sqlite3.Connection) -> None:
    """Erase from every backup the text of the messages that are withdrawn in `db`, which must hold the write lock.

    A backup that cannot be edited is deleted. Raises OSError if that fails too.
    """
    store_path = _get_store_path(db)
    for draft in get_backup_directory(store_path).glob(".draft-*"):
        with suppress(OSError):  # on Windows it is in use, and `commit_backup` erases the text
            draft.unlink()
    for backup in list_backups(store_path):
        file_status = backup.stat()
        try:
            _erase_withdrawn_text(db, backup)
        except sqlite3.Error:
            backup.unlink()
        else:
            # the modification time determines when the next backup is due
            os.utime(backup, ns=(file_status.st_atime_ns, file_status.st_mtime_ns))


def _erase_withdrawn_text(db: sqlite3.Connection, backup: Path) -> None:
    # A restored or new store reuses ids, so the id alone does not identify a message.
    message_keys = db.execute("SELECT signal_id, created_at FROM signal_queue WHERE state = 'withdrawn'").fetchall()
    with _connect(backup) as backup_db:
        backup_db.execute("PRAGMA secure_delete = ON")
        backup_db.execute("BEGIN")
        backup_db.executemany(
            "UPDATE signal_queue SET state = 'withdrawn', body = '', sent_text = NULL"
            " WHERE signal_id = ? AND created_at = ? AND state != 'withdrawn'",
            map(tuple, message_keys),
        )
        if backup_db.total_changes and backup_db.execute("PRAGMA user_version").fetchone()[0] > 1:
            backup_db.execute("UPDATE signal_queue SET note = NULL WHERE state = 'withdrawn'")
        backup_db.execute("COMMIT")
        if backup_db.total_changes:
            backup_db.execute("VACUUM")


def _connect(path: Path) -> closing[sqlite3.Connection]:
    """Open `path` without creating it."""
    uri = path.absolute().as_uri().replace("file://", "file:////", 1 if path.drive.startswith("\\\\") else 0)
    return closing(sqlite3.connect(f"{uri}?mode=rw", uri=True, isolation_level=None))


def _get_series(backup: Path) -> str:
    return backup.stem.rpartition("-")[2]


def _get_store_path(db: sqlite3.Connection) -> Path:
    return Path(os.fsdecode(db.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list").fetchone()[0]))
