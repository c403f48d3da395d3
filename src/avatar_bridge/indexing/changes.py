"""Finding the logs that must be indexed. It costs one `stat` for each log, and imports little."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.files import FileSignature, get_file_signature
from avatar_bridge.copilot.home import LOG_FILE_NAME
from avatar_bridge.storage.database import Connection
from avatar_bridge.storage.history.logs import LogIndexState, encode_signature
from avatar_bridge.storage.projects.returned_paths import find_returned_paths

_UNREAD_STATE = LogIndexState("", is_stale=True, project=None)


class ChangedLog(NamedTuple):
    """A log to index, with its current `signature` and its stored `index_state`."""

    log: Path
    signature: FileSignature  # None if the file is missing
    index_state: LogIndexState


def find_changed_logs(sessions_directories: Iterable[Path], index_states: dict[str, LogIndexState]) -> list[ChangedLog]:
    """Return the new, changed, stale and deleted logs under `sessions_directories` or in `index_states`.

    They are ordered by modification time, so that a parent session usually precedes its forks.
    """
    paths = dict.fromkeys(index_states)
    for root in sessions_directories:
        with suppress(OSError):
            paths |= dict.fromkeys(f"{root}{os.sep}{name}{os.sep}{LOG_FILE_NAME}" for name in os.listdir(root))  # noqa: PTH208
    changes = []
    for path in paths:
        signature, index_state = get_file_signature(path), index_states.get(path)
        if index_state:
            is_changed = index_state.is_stale or index_state.indexed_signature != encode_signature(signature)
        else:
            is_changed = signature is not None
        if is_changed:
            changes.append(ChangedLog(Path(path), signature, index_state or _UNREAD_STATE))
    return sorted(changes, key=lambda change: change.signature or (0, 0, 0))


def build_import_change(log: Path, index_states: dict[str, LogIndexState], project: str | None) -> ChangedLog:
    """Return `log` as changed, because the user asked to import it. If `project` is set, assign the log to it."""
    index_state = index_states.get(str(log.absolute()), _UNREAD_STATE)
    return ChangedLog(
        log.absolute(), get_file_signature(log), index_state._replace(project=project or index_state.project)
    )


def find_orphaned_logs_with_existing_directory(db: Connection) -> list[bytes]:
    """Return the keys of the logs that were read while their session's directory was missing, if it exists now."""
    rows = db.execute("SELECT log, folder FROM sessions JOIN logs ON path = log WHERE stray AND NOT stale").fetchall()
    existing_directories = {
        path for path in {row[1] for row in rows} if path and os.path.isdir(path) and Path(path).is_absolute()
    }
    return [log for log, directory in rows if directory in existing_directories]


def is_project_assignment_due(db: Connection) -> bool:
    """Return whether a project was not yet compared with all orphaned sessions, or a missing directory returned."""
    if find_returned_paths(db) or find_orphaned_logs_with_existing_directory(db):
        return True
    last_orphan_query = "SELECT max(rowid) FROM sessions WHERE stray"
    return bool(
        db.execute(f"SELECT 1 FROM projects WHERE goes_to IS NULL AND last_stray < ({last_orphan_query})").fetchone()
    )
