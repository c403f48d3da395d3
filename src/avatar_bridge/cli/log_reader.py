"""Reading a whole log into a `Stage`, for `cards` and `report`."""

import logging
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from avatar_bridge.cli.progress import ProgressLine
from avatar_bridge.common.git import find_existing_commits
from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.copilot.events import WorkingContext
from avatar_bridge.copilot.working_directory import DirectoryPrecedence, WorkingDirectoryTracker, find_local_directory
from avatar_bridge.engine.stage import Stage
from avatar_bridge.indexing.log_loader import load_stage
from avatar_bridge.indexing.run_naming import RunNamer
from avatar_bridge.storage.agents.agent_store import load_team
from avatar_bridge.storage.database import Store, StoreError
from avatar_bridge.storage.history.logs import get_stored_session_info
lazy from avatar_bridge.indexing.missing_directories import MissingDirectoryResolver

logger = logging.getLogger(__name__)


class StageLoader:
    """Reads logs and names their runs. It loads each team once, and also works if `store` cannot be opened."""

    def __init__(self, store: Store) -> None:
        self.load_cached_team = cache(partial(load_team, store=store, is_store_required=False))
        self._store = store
        self._run_namer = RunNamer(store, is_store_required=False)

    def load_stage(self, log: Path, project: Path | None, precedence: DirectoryPrecedence = "always") -> Stage:
        """Return the stage after the last event of `log`. Raises BridgeError or OSError.

        `precedence` says when the team is read from `project` instead of the directory that the events name.
        """
        directory_tracker = WorkingDirectoryTracker(project, precedence, self._resolve_directory)
        log_size = log.stat().st_size
        with ProgressLine("Reading the log") as progress_line:
            stage = load_stage(
                log,
                directory_tracker,
                self.load_cached_team,
                lambda bytes_read: progress_line.show_progress(bytes_read / log_size) if log_size else None,
                run_namer=self._run_namer,
            )
        if directory_tracker.warning:
            logger.warning("%s", directory_tracker.warning)
        if not stage.queries.has_ended:
            with suppress(StoreError), self._store.read_transaction() as db:
                stage.reducer.end_if_last_event_is_at(get_stored_session_info(db, log).ended_at)
        return stage

    def _resolve_directory(self, context: WorkingContext) -> Path | None:
        """Return the directory on this machine that corresponds to `context`, or None."""
        if local_directory := find_local_directory(context):
            return local_directory
        with suppress(StoreError), self._store.read_transaction() as db:
            if known_directory := MissingDirectoryResolver(db).resolve_directory(context):
                return known_directory
        # A deleted worktree leaves its commits in the repository, where the user may be running this command.
        if context.head_commit:
            with suppress(OSError):
                repository_root = find_work_tree(Path.cwd())
                if find_existing_commits(repository_root, [context.head_commit]):
                    return repository_root
        return None
