"""Finding the project of a session whose directory is missing."""

import operator
import os
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from avatar_bridge.common.git import find_existing_commits, list_linked_work_trees
from avatar_bridge.common.ids import get_path_comparison_key, get_project_key
from avatar_bridge.common.work_trees import find_repository_root
from avatar_bridge.copilot.events import WorkingContext
from avatar_bridge.copilot.working_directory import find_local_directory
from avatar_bridge.indexing.changes import find_orphaned_logs_with_existing_directory
from avatar_bridge.storage.database import Connection, Store
from avatar_bridge.storage.projects.project_store import REPLACED_MARKER, reassign_project, resolve_returned_paths
from avatar_bridge.storage.projects.takeover_journal import find_current_project


class MissingDirectoryResolver:
    """Maps directories that no longer exist to projects, from what the store knew at construction."""

    def __init__(self, db: Connection) -> None:
        projects_query = "SELECT DISTINCT folder, project FROM sessions WHERE NOT stray AND folder IS NOT NULL"
        self._projects_by_directory = {
            get_path_comparison_key(directory): project for directory, project in db.execute(projects_query)
        }
        missing_paths = db.execute("SELECT path FROM projects WHERE goes_to IS NOT NULL").fetchall()
        self._holders_by_missing_path = {
            get_path_comparison_key(path): find_current_project(db, path) for (path,) in missing_paths
        }
        replaced_sessions = db.execute(
            """SELECT folder, head_commit, project FROM moved_rows JOIN sessions ON session_id = row_key
            WHERE kind = 'sessions' AND instr(home, ?) AND head_commit IS NOT NULL
            AND home IN (SELECT path FROM projects WHERE origin IS NULL OR origin NOT IN (
                SELECT origin FROM projects WHERE path = substr(home, 1, instr(home, ?) - 1) AND origin IS NOT NULL
            ))""",
            [REPLACED_MARKER] * 2,
        )
        # The sessions of a moved repository, whose directory a different repository has now.
        self._projects_by_replaced_checkout = {
            (directory, commit): project for directory, commit, project in replaced_sessions
        }

    def resolve_directory(self, context: WorkingContext) -> Path | None:
        """Return the existing directory whose team and project apply to `context`, or None if there is none."""
        moved_to = self._projects_by_replaced_checkout.get((context.cwd, context.head_commit))
        if moved_to and os.path.isdir(moved_to):
            return Path(moved_to)
        if (local_directory := find_local_directory(context)) or not context.cwd:
            return local_directory
        logged_directory = Path(context.cwd)
        ancestors = [logged_directory, *logged_directory.parents] if logged_directory.is_absolute() else []
        holders = (
            self._holders_by_missing_path.get(get_path_comparison_key(key))
            for key in (*map(get_project_key, ancestors), context.git_root or context.cwd)
        )
        for project in (self._projects_by_directory.get(get_path_comparison_key(context.cwd)), *holders):
            if project and os.path.isdir(project):
                return Path(project)
        nearest_ancestor = next((directory for directory in ancestors if os.path.isdir(directory)), None)
        # A home directory that is a repository holds the user's settings, so it does not count as a project.
        if nearest_ancestor and find_repository_root(nearest_ancestor) not in (None, Path.home()):
            return nearest_ancestor
        return None


def _count_common_prefix(first: str, second: str) -> int:
    """Return the number of leading characters that `first` and `second` share."""
    return len(list(takewhile(bool, map(operator.eq, first, second, strict=False))))


def assign_orphaned_sessions(store: Store) -> None:
    """Assign each orphaned session to the repository that has its commit, or lists its directory as a work tree.

    Raises StoreError.
    """
    resolve_returned_paths(store)
    with store.read_transaction() as db:
        returned_logs = find_orphaned_logs_with_existing_directory(db)
        orphans = db.execute("SELECT rowid, project, head_commit FROM sessions WHERE stray").fetchall()
        last_orphan_rowid = max((row[0] for row in orphans), default=0)
        projects = db.execute(
            "SELECT path FROM projects WHERE goes_to IS NULL AND last_stray < ?", [last_orphan_rowid]
        ).fetchall()
    paths_by_commit: dict[str, set[str]] = defaultdict(set)
    for _, path, commit in orphans:
        paths_by_commit[commit or ""].add(path)
    missing_paths = {path for _, path, _ in orphans if path and not os.path.lexists(path)}
    candidates_by_path: dict[str, list[str]] = defaultdict(list)
    for (project,) in projects:
        if os.path.isdir(project) and (repository_root := find_repository_root(Path(project))):
            work_tree_keys = {get_project_key(tree) for tree in list_linked_work_trees(repository_root)}
            matching_paths = {path for path in missing_paths if get_project_key(Path(path)) in work_tree_keys}
            for commit in find_existing_commits(repository_root, filter(None, paths_by_commit)):
                matching_paths |= paths_by_commit[commit]
            for path in matching_paths & missing_paths:
                candidates_by_path[path].append(project)
    with store.write_transaction() as db:
        db.executemany("UPDATE logs SET stale = 1 WHERE path = ?", ([log] for log in returned_logs))
        for path, candidates in candidates_by_path.items():
            # Of several clones, a work tree is usually next to its own, and its name begins with that clone's name.
            reassign_project(db, path, max(candidates, key=lambda project: _count_common_prefix(project, path)))
        db.executemany(
            "UPDATE projects SET last_stray = ? WHERE path = ?", ((last_orphan_rowid, path) for (path,) in projects)
        )
