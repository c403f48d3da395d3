"""The `logs` table: which logs were indexed and in which state, and erasure of the text that came from them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.files import FileSignature
from avatar_bridge.storage.database import Connection

MISSING_SIGNATURE = "gone"
_TABLES_WITH_TASKS = ("signal_queue", "controller_registrations")  # each has a copy of its run's task
_HAS_ORPHANED_TASK = """task IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM runs JOIN sessions USING (session_id) WHERE run_key = controller AND log IS NOT NULL
)"""


class LogIndexState(NamedTuple):
    """What the store records about one log file."""

    indexed_signature: str  # the encoded signature, MISSING_SIGNATURE, or empty if the log is unread
    is_stale: bool  # it must be read again even if its signature is unchanged
    project: str | None  # if the user has assigned one

    def was_rewritten(self, signature: FileSignature) -> bool:
        """Return whether the file that now has `signature` was truncated or replaced since it was indexed."""
        if not signature or self.indexed_signature in ("", MISSING_SIGNATURE):
            return False
        _, size, inode = map(int, self.indexed_signature.split())
        return signature[1] < size or signature[2] != inode


class StoredSessionInfo(NamedTuple):
    """What the store knows about a session that its log does not say."""

    project: Path | None = None  # the fallback if the session's directory is missing
    ended_at: float | None = None  # the timestamp of its last event, if Copilot was seen to have exited after it


def encode_signature(signature: FileSignature) -> str:
    """Return the value of `logs.read_as` for `signature`, which is None for a missing file."""
    if not signature:
        return MISSING_SIGNATURE
    modified_ns, size, inode = signature
    return f"{modified_ns} {size} {inode}"


def load_index_states(db: Connection) -> dict[str, LogIndexState]:
    """Return the state of each known log, by absolute path."""
    rows = db.execute("SELECT path, read_as, stale, project FROM logs")
    return {os.fsdecode(path): LogIndexState(read_as, stale, project) for path, read_as, stale, project in rows}


def mark_log_stale(db: Connection, log: Path) -> None:
    """Record that `log` may hold events that the history lacks."""
    db.execute("INSERT INTO logs (path) VALUES (?) ON CONFLICT DO UPDATE SET stale = 1", [get_log_key(log)])


def has_assigned_project(db: Connection, log: Path) -> bool:
    """Return whether the user has assigned `log` to a project."""
    return bool(db.execute("SELECT 1 FROM logs WHERE path = ? AND project IS NOT NULL", [get_log_key(log)]).fetchone())


def mark_log_indexed(db: Connection, log: Path, signature: FileSignature, project: str | None) -> None:
    """Record that `log` was read when it had `signature`. `project` is the one that the user assigned, if any."""
    db.execute(
        "INSERT OR REPLACE INTO logs (path, read_as, stale, project) VALUES (?, ?, 0, ?)",
        [get_log_key(log), encode_signature(signature), project],
    )


def erase_log_text(db: Connection, log: Path, kept_session_ids: Iterable[str] = ()) -> bool:
    """Erase the text of the sessions from `log`, except `kept_session_ids`. Their usage is kept.

    Return whether any session's text was erased.
    """
    session_ids = {row[0] for row in db.execute("SELECT session_id FROM sessions WHERE log = ?", [get_log_key(log)])}
    session_ids.difference_update(kept_session_ids)
    for session_id in session_ids:
        erase_session_text(db, session_id)
    return bool(session_ids)


def erase_session_text(db: Connection, session_id: str) -> None:
    """Erase a session's title, branch, tasks and file paths, and its link to its log."""
    db.execute("DELETE FROM files WHERE run_key IN (SELECT run_key FROM runs WHERE session_id = ?)", [session_id])
    db.execute("UPDATE runs SET task = NULL WHERE session_id = ?", [session_id])
    db.execute("UPDATE sessions SET title = NULL, branch = NULL, log = NULL WHERE session_id = ?", [session_id])


def has_orphaned_tasks(db: Connection) -> bool:
    """Return whether a message or a registration has the task of a run that is in no known log."""
    queries = (f"SELECT 1 FROM {table} WHERE {_HAS_ORPHANED_TASK}" for table in _TABLES_WITH_TASKS)
    return any(db.execute(query).fetchone() for query in queries)


def erase_orphaned_tasks(db: Connection) -> None:
    """Erase the tasks that `has_orphaned_tasks` finds."""
    for table in _TABLES_WITH_TASKS:
        db.execute(f"UPDATE {table} SET task = NULL WHERE {_HAS_ORPHANED_TASK}")


def list_project_logs(db: Connection, project: str, since: float) -> dict[Path, float]:
    """Return the start time of each log with work in `project` after `since`, most recently active first."""
    rows = db.execute(
        """SELECT log, min(started_at) FROM sessions WHERE log IS NOT NULL AND last_event_at >= :since
        AND (project = :project OR session_id IN (SELECT session_id FROM runs WHERE project = :project))
        GROUP BY log ORDER BY max(last_event_at) DESC""",
        {"project": project, "since": since},
    )
    return {Path(os.fsdecode(log)): started_at for log, started_at in rows}


def get_log_key(log: Path) -> bytes:
    """Return the value that identifies `log` in `logs.path` and `sessions.log`."""
    return os.fsencode(log.absolute())


def find_session_log(db: Connection, session_id: str | None) -> Path | None:
    """Return the log of `session_id`, or None if it is unknown or the file is missing."""
    row = db.execute("SELECT log FROM sessions WHERE session_id = ?", [session_id]).fetchone()
    return Path(os.fsdecode(row["log"])) if row and row["log"] and os.path.isfile(row["log"]) else None


def get_stored_session_info(db: Connection, log: Path) -> StoredSessionInfo:
    """Return what is stored about the latest session in `log`. Its fields are None if there is none."""
    query = "SELECT project, iif(ended, last_event_at, NULL) FROM sessions WHERE log = ? ORDER BY started_at DESC"
    if not (row := db.execute(query, [get_log_key(log)]).fetchone()):
        return StoredSessionInfo()
    project, ended_at = row
    return StoredSessionInfo(Path(project) if os.path.isdir(project) else None, ended_at)
