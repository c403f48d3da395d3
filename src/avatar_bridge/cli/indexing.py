"""Reading Copilot's logs into the store, for the commands that use the history."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path

from avatar_bridge.cli.progress import ProgressLine
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.copilot.home import find_log, get_sessions_directory
from avatar_bridge.indexing.changes import (
    ChangedLog,
    build_import_change,
    find_changed_logs,
    is_project_assignment_due,
)
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.history.logs import erase_orphaned_tasks, has_orphaned_tasks, load_index_states

# Importing these takes longer than printing a history that is up to date.
lazy from avatar_bridge.cli.warnings import configure_warning_logging
lazy from avatar_bridge.indexing.indexer import Indexer, ReadCounts


def update_history(store: Store, *, since: float = 0) -> None:
    """Index the changed logs, except those last written before `since`, in seconds since 1970. Raises StoreError."""
    with store.read_transaction() as db:
        index_states = load_index_states(db)
        is_assignment_due = is_project_assignment_due(db)
    changes = [
        change
        for change in find_changed_logs([get_sessions_directory()], index_states)
        if not change.signature or change.signature[0] >= since * 1e9  # the modification time, in nanoseconds
    ]
    if changes or is_assignment_due:
        _index_logs_with_progress_line(store, changes)
    with store.read_transaction() as db:
        is_erasure_due = has_orphaned_tasks(db)
    if is_erasure_due:
        with store.write_transaction() as db:
            erase_orphaned_tasks(db)


def import_logs(store: Store, requested_logs: list[Path], project: Path | None) -> int:
    """Index `requested_logs`, or all of Copilot's if it is empty, even if unchanged. Return the number of failures.

    The sessions of `requested_logs` are assigned to `project`, if given. Raises BridgeError if they have no events.
    """
    with store.read_transaction() as db:
        index_states = load_index_states(db)
    if requested_logs:
        logs = [find_log(log) for log in requested_logs]
    else:
        logs = [change.log for change in find_changed_logs([get_sessions_directory()], {})]
    project_key = get_project_key(project) if project and requested_logs else None
    changes = [build_import_change(log, index_states, project_key) for log in logs]
    counts = _index_logs_with_progress_line(store, changes)
    print(f"Sessions read: {counts.session_count:,}. Runs in them: {counts.run_count:,}.", file=sys.stderr)
    if requested_logs and not (counts.session_count or counts.failure_count):
        raise BridgeError(f"{', '.join(map(str, logs))}: contains no events from Copilot")
    return counts.failure_count


def index_logs(store: Store, changes: list[ChangedLog], on_progress: Callable[[float], None]) -> ReadCounts:
    """Index `changes`, and call `on_progress` with the completed fraction. Raises StoreError."""
    configure_warning_logging()
    indexer = Indexer(store, on_progress)  # triggers the lazy import, whose objects `freeze` should include
    gc.freeze()
    gc.set_threshold(100_000)  # events create no reference cycles
    return indexer.index_changed_logs(changes)


def _index_logs_with_progress_line(store: Store, changes: list[ChangedLog]) -> ReadCounts:
    with ProgressLine("Reading Copilot's logs") as progress_line:
        return index_logs(store, changes, progress_line.show_progress)
