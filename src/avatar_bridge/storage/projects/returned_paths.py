"""Finding the paths that were taken over while they were missing, and exist again."""

import os
import sqlite3
from pathlib import Path

from avatar_bridge.common.files import get_file_signature
from avatar_bridge.storage.database import Connection


def find_returned_paths(db: Connection) -> list[sqlite3.Row]:
    """Return the rows of `projects` that were taken over, and whose path exists again. It does not run git."""
    rows = db.execute("SELECT * FROM projects WHERE goes_to IS NOT NULL").fetchall()
    return [row for row in rows if is_project_present(row["path"], row["origin"])]


def has_messages_awaiting_takeover_undo(db: Connection) -> bool:
    """Return whether a waiting message may belong to a path whose takeover has yet to be undone."""
    row = db.execute(
        "SELECT 1 FROM signal_queue WHERE state = 'waiting' AND EXISTS"
        " (SELECT 1 FROM moved_rows WHERE kind IN ('messages', 'work_trees') AND row_key = +signal_id)"
    ).fetchone()
    return bool(row and find_returned_paths(db))


def is_project_present(path: str, origin: str | None) -> bool:
    """Return whether `path` holds a project. An empty mount point does not, nor does the remainder of a move.

    `origin` is the value of `projects.origin`, which gives the depth of `path` below its repository root.
    """
    if not os.path.isabs(path) or not os.path.isdir(path):  # noqa: PTH117
        return False
    if origin:
        depth = len(Path(origin.partition(" ")[2]).parts)
        return os.path.lexists(Path(*Path(path).parts[: -depth or None], ".git"))
    return any(Path(path).glob("*"))


def get_clone_time(repository_root: Path | None) -> int | None:
    """Return when git created `repository_root`, in nanoseconds. A move keeps that time, and a new clone differs."""
    signature = get_file_signature(repository_root / ".git/description") if repository_root else None
    return signature[0] if signature else None
