"""Reading changed logs into the history. It saves in batches, so it can be interrupted at any time."""

import logging
import os
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.copilot.home import get_log_id
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.engine.views.session_records import SessionRecord
from avatar_bridge.indexing.changes import ChangedLog, find_changed_logs, is_project_assignment_due
from avatar_bridge.indexing.log_loader import load_stage
from avatar_bridge.indexing.missing_directories import MissingDirectoryResolver, assign_orphaned_sessions
from avatar_bridge.indexing.run_naming import RunNamer
from avatar_bridge.storage.agents.agent_store import load_team
from avatar_bridge.storage.database import Store, StoreError, vacuum_if_needed
from avatar_bridge.storage.history import format_1
from avatar_bridge.storage.history.history_writer import save_session
from avatar_bridge.storage.history.logs import erase_log_text, erase_orphaned_tasks, load_index_states, mark_log_indexed

logger = logging.getLogger(__name__)

_SAVE_INTERVAL_SECONDS = 0.8
_PAGE_CACHE_KIB = 32 * 1024  # ids are random, so one batch changes pages all over the file


class ReadCounts(NamedTuple):
    """The numbers of sessions and runs that were read, and of logs that could not be read."""

    session_count: int = 0
    run_count: int = 0
    failure_count: int = 0


class Indexer:
    """Reads logs into `store`, and calls `on_progress` with the fraction of the bytes that has been read."""

    def __init__(self, store: Store, on_progress: Callable[[float], None]) -> None:
        self._store = store
        self._on_progress = on_progress
        self._load_team = cache(partial(load_team, store=store))
        self._run_namer = RunNamer(store)
        self._unsaved_logs: list[tuple[ChangedLog, list[SessionRecord]]] = []
        self._read_bytes = self._total_bytes = 0
        self._has_erased_text = False

    def index_changed_logs(self, changes: list[ChangedLog]) -> ReadCounts:
        """Index `changes`, then assign orphaned sessions and index their logs again. Raises StoreError."""
        counts = self._index_logs(changes)
        with self._store.read_transaction() as db:
            needs_assignment = is_project_assignment_due(db)
        if needs_assignment:
            assign_orphaned_sessions(self._store)
            self._load_team.cache_clear()
            with self._store.read_transaction() as db:
                stale_states = {
                    path: index_state for path, index_state in load_index_states(db).items() if index_state.is_stale
                }
            self._index_logs(find_changed_logs([], stale_states))
        if self._has_erased_text:
            self._finish_erasure()
        return counts

    def _finish_erasure(self) -> None:
        """Erase the copies of erased text: in the message tables, and in the unused space of the file."""
        with self._store.write_transaction() as db:
            erase_orphaned_tasks(db)
            # `secure_delete` misses the copies that rebalancing a b-tree leaves in its pages.
            db.execute("UPDATE store_state SET needs_vacuum = 1")
            db.commit()
            vacuum_if_needed(db)

    def _index_logs(self, changes: list[ChangedLog]) -> ReadCounts:
        with self._store.read_transaction() as db:
            resolver = MissingDirectoryResolver(db)
            migrated_projects = format_1.get_migrated_projects(db)
        self._total_bytes += sum(change.signature[1] for change in changes if change.signature)
        counts = ReadCounts()
        saved_at = time.monotonic()
        try:
            for change in changes:
                if (records := self._read_log(change, resolver)) is None:
                    counts = counts._replace(failure_count=counts.failure_count + 1)
                    continue
                project = format_1.infer_assigned_project(records, migrated_projects)
                if project and not change.index_state.project:
                    change = change._replace(index_state=change.index_state._replace(project=project))
                    records = self._read_log(change, resolver) or records
                self._unsaved_logs.append((change, records))
                run_count = sum(
                    agent_record.kind == "run" for record in records for agent_record in record.agent_records
                )
                counts = counts._replace(
                    session_count=counts.session_count + len(records), run_count=counts.run_count + run_count
                )
                if time.monotonic() > saved_at + _SAVE_INTERVAL_SECONDS:
                    self._save_batch()
                    saved_at = time.monotonic()
        except KeyboardInterrupt:
            self._save_batch()
            raise
        self._save_batch()
        return counts

    def _read_log(self, change: ChangedLog, resolver: MissingDirectoryResolver) -> list[SessionRecord] | None:
        """Return the sessions in the log of `change`. A missing log gives [], and an unreadable one None."""
        log, signature, index_state = change
        if not signature:
            return []
        assigned_project = (
            Path(index_state.project) if index_state.project and os.path.isdir(index_state.project) else None
        )
        previous_bytes = self._read_bytes
        self._read_bytes += signature[1]
        try:
            stage = load_stage(
                log,
                WorkingDirectoryTracker(assigned_project, "always", resolver.resolve_directory),
                self._load_team,
                lambda byte_count: self._on_progress((previous_bytes + byte_count) / max(1, self._total_bytes)),
                run_namer=self._run_namer,
            )
        except StoreError:
            raise
        except (BridgeError, OSError) as error:
            logger.warning("%s", error)
            return None
        return stage.queries.build_session_records(get_log_id(log))

    def _save_batch(self) -> None:
        if not self._unsaved_logs:
            return
        with self._store.write_transaction() as db:
            db.execute(f"PRAGMA cache_size = -{_PAGE_CACHE_KIB}")
            for (log, signature, index_state), records in self._unsaved_logs:
                for record in records:
                    save_session(
                        db,
                        record,
                        log,
                        is_rewritten=index_state.was_rewritten(signature),
                        is_project_assigned=index_state.project is not None,
                    )
                is_erased = erase_log_text(db, log, kept_session_ids=[record.session_id for record in records])
                self._has_erased_text |= is_erased or not signature  # the sidecar may have erased it already
                mark_log_indexed(db, log, signature, index_state.project)
        self._unsaved_logs = []
