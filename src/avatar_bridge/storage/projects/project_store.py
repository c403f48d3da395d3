"""The `projects` table, which lets a repository keep its agents, history and messages when it is moved.

A repository counts as moved if its old path is missing and a new path has the same first commit. The new path then
takes over the rows of the old one. An unmounted drive looks the same, so a takeover is undone if the old path returns.
"""

import os
import sqlite3
from pathlib import Path

from avatar_bridge.common.ids import get_project_key
from avatar_bridge.common.work_trees import find_repository_root
from avatar_bridge.storage.database import Connection, Store
from avatar_bridge.storage.project_merging import move_agents, move_history
from avatar_bridge.storage.projects.returned_paths import find_returned_paths, get_clone_time, is_project_present
from avatar_bridge.storage.projects.takeover_journal import (
    find_current_project,
    record_takeover,
    rename_missing_path,
    undo_takeover,
)
lazy from avatar_bridge.common.git import find_existing_commits, get_first_commit

REPLACED_MARKER = "?replaced:"  # in the key of a missing project whose path another repository now has


def register_project(store: Store, project: Path) -> None:
    """Record `project`. If it was moved here, it takes over the rows of its old path. Raises StoreError."""
    resolve_returned_paths(store)
    if not (repository_root := find_repository_root(project)):
        return
    key, clone_time = get_project_key(project), get_clone_time(repository_root)
    with store.read_transaction() as db:
        stored_project = _get_project(db, key)
    is_same_clone = stored_project and stored_project["clone_time"] == clone_time
    if stored_project and (stored_project["goes_to"] or (is_same_clone and stored_project["origin"])):
        return
    origin = _read_origin(project)
    if stored_project and not origin:
        return
    with store.write_transaction() as db:
        db.execute(
            "INSERT INTO projects (path, origin, clone_time) VALUES (:key, :origin, :time)"
            " ON CONFLICT DO UPDATE SET origin = :origin, clone_time = :time, last_stray = 0",
            {"key": key, "origin": origin, "time": clone_time},
        )
        replaced_project = _get_project(db, _get_replaced_key(key, origin))
        if (
            replaced_project
            and replaced_project["goes_to"]
            and not _has_moved_elsewhere(db, replaced_project, clone_time)
        ):
            undo_takeover(db, replaced_project["path"])
            reassign_project(db, replaced_project["path"], key)
            db.execute("DELETE FROM projects WHERE path = ?", [replaced_project["path"]])
            db.execute("UPDATE projects SET goes_to = ? WHERE goes_to = ?", [key, replaced_project["path"]])
        if stored_project and stored_project["origin"] == origin:
            return
        same_origin_query = "SELECT * FROM projects WHERE origin = ? AND goes_to IS NULL AND path != ?"
        for old_project in db.execute(same_origin_query, [origin, key]).fetchall():
            if _is_missing_or_replaced(old_project, clone_time):
                reassign_project(db, old_project["path"], key)
    resolve_returned_paths(store)  # another repository may be at the old path already


def resolve_returned_paths(store: Store) -> bool:
    """Undo the takeover of each path that has returned, unless another repository is there now.

    Return whether any path had returned. Raises StoreError.
    """
    with store.read_transaction() as db:
        returned_projects = [(row, _list_head_commits(db, row["path"])) for row in find_returned_paths(db)]
    for row, commits in returned_projects:
        path = row["path"]
        clone_time = get_clone_time(find_repository_root(Path(path)))
        is_original = _is_same_repository(row, commits, clone_time)  # runs git, so no lock may be held
        with store.write_transaction() as db:
            if not (current_row := _get_project(db, path)) or not current_row["goes_to"]:
                continue  # another process has already resolved it
            holder = _get_project(db, find_current_project(db, path))
            if not is_original or _has_moved_elsewhere(db, row, clone_time):
                rename_missing_path(db, path, _get_replaced_key(path, row["origin"]))
            elif holder and _has_moved_back(row, holder, clone_time):
                db.execute("UPDATE projects SET goes_to = NULL WHERE path = ?", [path])
                reassign_project(db, holder["path"], path)
            else:
                undo_takeover(db, path)
    return bool(returned_projects)


def reassign_project(db: Connection, missing_key: str, project_key: str) -> None:
    """Make `project_key` take over the rows of `missing_key`: its own earlier path, or a removed work tree."""
    paths = {"old": missing_key, "new": project_key}
    record_takeover(db, missing_key, project_key)
    db.execute(
        "INSERT INTO projects (path, goes_to) VALUES (:old, :new) ON CONFLICT DO UPDATE SET goes_to = :new", paths
    )
    # The runs of orphaned sessions were read without a team, so they lack their members' names.
    db.execute(
        "UPDATE logs SET stale = 1 WHERE path IN (SELECT log FROM sessions WHERE stray AND project = :old)", paths
    )
    last_old_run_at, first_new_agent_at = db.execute(
        """SELECT (SELECT max(started_at) FROM runs WHERE project = :old AND agent_id IS NOT NULL),
            (SELECT min(first_seen_at) FROM agents WHERE project = :new)""",
        paths,
    ).fetchone()
    # If both were in use at the same time, they are two clones, and each keeps its own agents.
    if not (last_old_run_at and first_new_agent_at and first_new_agent_at < last_old_run_at):
        move_agents(db, missing_key, project_key)
    move_history(db, missing_key, project_key)


def _get_project(db: Connection, key: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute("SELECT * FROM projects WHERE path = ?", [key]).fetchone()
    return row


def _get_replaced_key(key: str, origin: str | None) -> str:
    return f"{key}{REPLACED_MARKER}{origin or os.urandom(8).hex()}"


def _read_origin(project: Path) -> str | None:
    """Return the first commit of the repository, and the path of `project` in it: one may hold several teams."""
    repository_root = find_repository_root(project)
    return (
        f"{commit} {project.relative_to(repository_root).as_posix()}"
        if repository_root and (commit := get_first_commit(repository_root))
        else None
    )


def _list_head_commits(db: Connection, path: str) -> list[str]:
    """Return the commits on which the sessions of the missing `path` began."""
    rows = db.execute(
        """SELECT DISTINCT head_commit FROM sessions WHERE head_commit IS NOT NULL AND (top = :path
        OR session_id IN (SELECT row_key FROM moved_rows WHERE kind = 'sessions' AND home = :path))""",
        {"path": path},
    )
    return [row[0] for row in rows]


def _is_same_repository(row: sqlite3.Row, commits: list[str], clone_time: int | None) -> bool:
    """Return whether the directory that is now at the path of `row` is a checkout of the repository that was there."""
    if clone_time and clone_time == row["clone_time"]:
        return True
    if row["origin"]:
        return bool(_read_origin(Path(row["path"])) == row["origin"])
    repository_root = find_repository_root(Path(row["path"]))
    return not (repository_root and commits) or bool(find_existing_commits(repository_root, commits))


def _is_missing_or_replaced(row: sqlite3.Row, clone_time: int | None) -> bool:
    """Return whether the project of `row` is missing, or is the clone with `clone_time` and has been replaced."""
    if not is_project_present(row["path"], row["origin"]):
        return True
    if not clone_time or clone_time != row["clone_time"]:
        return False
    return clone_time != get_clone_time(find_repository_root(Path(row["path"])))


def _has_moved_elsewhere(db: Connection, row: sqlite3.Row, clone_time: int | None) -> bool:
    """Return whether the holder is the same clone that `row` describes, and the one with `clone_time` is another."""
    holder = _get_project(db, find_current_project(db, row["path"]))
    return bool(holder and row["clone_time"] and holder["clone_time"] == row["clone_time"] != clone_time)


def _has_moved_back(row: sqlite3.Row, holder: sqlite3.Row, clone_time: int | None) -> bool:
    """Return whether `holder` is missing, and may itself be what is now at the path of `row`."""
    if is_project_present(holder["path"], holder["origin"]):
        return False
    if clone_time and clone_time in (holder["clone_time"], row["clone_time"]):
        return bool(clone_time == holder["clone_time"])
    return bool(row["origin"] and row["origin"] == holder["origin"])
