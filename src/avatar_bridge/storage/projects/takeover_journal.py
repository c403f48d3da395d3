"""The journal of takeovers: it records which rows a takeover moves, so that they can be moved back.

`projects.goes_to` links a missing path to the project that took it over. The links form trees. The root of a tree,
called its holder, has the rows of all its paths. `moved_rows` has the path that each row came from. `agent_snapshots`
has each agent as it was in each path; a UUID belongs to the path with its earliest snapshot.
"""

import json
import sqlite3
from pathlib import PurePath
from typing import Any, NamedTuple
lazy import uuid

from avatar_bridge.common.ids import get_project_key, normalize_windows_path
from avatar_bridge.storage.database import Connection
from avatar_bridge.storage.project_merging import HISTORY_TABLES, IS_IN_OLD_WORK_TREE, REPLACE_WORK_TREE, merge_agents


class _RowKind(NamedTuple):
    table: str
    key: str  # the SQL expression whose value is stored in `moved_rows.row_key`
    condition: str  # the SQL condition that a row belongs to the project :old


# By the value of `moved_rows.kind`.
_ROW_KINDS = {
    "sessions": _RowKind("sessions", "session_id", "project = :old"),
    "runs": _RowKind("runs", "run_key", "project = :old"),
    "spending": _RowKind("spending", "run_key || ' ' || turn_key", "project = :old"),
    "logs": _RowKind("logs", "path", "project = :old"),
    "messages": _RowKind(
        "signal_queue", "signal_id", "to_agent_id IN (SELECT agent_id FROM agents WHERE project = :old)"
    ),
    "work_trees": _RowKind("signal_queue", "signal_id", IS_IN_OLD_WORK_TREE),
}
_IN_SUBTREE = "IN (SELECT value FROM json_each(:subtree))"
# The columns that hold an agent's UUID, each with its kind of row.
_AGENT_REFERENCES = (
    ("runs", "agent_id"),
    ("runs", "who"),
    ("spending", "who"),
    ("messages", "from_agent_id"),
    ("messages", "to_agent_id"),
)

type _AgentRecord = dict[str, Any]  # a row of `agents`, and under "names" its earlier names


def find_current_project(db: Connection, path: str) -> str:
    """Return the project that now has the rows of `path`."""
    visited = set()
    while path not in visited:
        visited.add(path)
        row = db.execute("SELECT goes_to FROM projects WHERE path = ?", [path]).fetchone()
        path = (row and row[0]) or path
    return path


def record_takeover(db: Connection, old_key: str, new_key: str) -> None:
    """Record the state of both projects, before `new_key` takes over `old_key`."""
    parameters = {"old": old_key, "subtree": json.dumps(_list_subtree(db, old_key))}
    for kind, (table, key, condition) in _ROW_KINDS.items():
        db.execute(
            f"INSERT INTO moved_rows (kind, row_key, home) SELECT '{kind}', {key}, :old FROM {table} WHERE {condition}"
            f" ON CONFLICT DO UPDATE SET home = :old WHERE home NOT {_IN_SUBTREE}",
            parameters,
        )
    for record in (*_read_agents(db, old_key), *_read_agents(db, new_key)):
        db.execute(
            "INSERT INTO agent_snapshots (project, agent_id, current_id, record) VALUES (:project, :id, :id, :record)"
            " ON CONFLICT DO UPDATE SET record = :record",
            {"project": record["project"], "id": record["agent_id"], "record": json.dumps(record)},
        )


def rename_missing_path(db: Connection, old_key: str, new_key: str) -> None:
    """Keep what is recorded of the missing path `old_key` under `new_key`."""
    _record_later_sessions(db, [old_key], find_current_project(db, old_key))
    for table, column in (
        ("projects", "path"),
        ("projects", "goes_to"),
        ("moved_rows", "home"),
        ("agent_snapshots", "project"),
    ):
        db.execute(f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?", [new_key, old_key])


def undo_takeover(db: Connection, path: str) -> None:
    """Move back to `path` its rows and agents, and those of the paths that it had itself taken over."""
    holder, subtree = find_current_project(db, path), _list_subtree(db, path)
    parameters = {"old": holder, "new": path, "subtree": json.dumps(subtree)}
    _record_later_sessions(db, subtree, holder)
    db.execute("PRAGMA defer_foreign_keys = ON")
    for record in _read_agents(db, holder):
        _split_agent(db, record, path, subtree)
    for table in HISTORY_TABLES:
        db.execute(
            f"UPDATE {table} SET project = :new WHERE project = :old AND {_build_returning_condition(table)}",
            parameters,
        )
    db.execute(f"{REPLACE_WORK_TREE} AND {_build_returning_condition('work_trees')}", parameters)
    # Only the log shows in which project each part of a session ran. A log that was read while `path` was an empty
    # mount point has no members' names.
    db.execute(
        "UPDATE logs SET stale = 1 WHERE path IN"
        f" (SELECT log FROM sessions WHERE project = :new OR {_build_returning_condition('sessions')})",
        parameters,
    )
    db.execute("UPDATE projects SET goes_to = NULL WHERE path = ?", [path])
    db.execute("DELETE FROM moved_rows WHERE home = ?", [path])
    db.execute(
        "DELETE FROM agent_snapshots WHERE project NOT IN"
        " (SELECT path FROM projects WHERE goes_to IS NOT NULL UNION SELECT goes_to FROM projects WHERE goes_to != '')"
    )


def _build_returning_condition(kind: str) -> str:
    """Return the SQL condition that a row of `kind` came from a path in :subtree."""
    return f"{_ROW_KINDS[kind].key} IN (SELECT row_key FROM moved_rows WHERE kind = '{kind}' AND home {_IN_SUBTREE})"


def _list_subtree(db: Connection, path: str) -> list[str]:
    rows = db.execute(
        """WITH RECURSIVE subtree (member) AS (
            SELECT ? UNION SELECT path FROM projects JOIN subtree ON goes_to = member
        ) SELECT member FROM subtree""",
        [path],
    )
    return [row[0] for row in rows]


def _record_later_sessions(db: Connection, subtree: list[str], holder: str) -> None:
    """Record the rows of sessions that ran in a path of `subtree`, and whose logs were read after the takeover."""
    tree = set(_list_subtree(db, holder))
    sessions = db.execute(
        """SELECT session_id, folder FROM sessions WHERE project = ? AND folder IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM logs WHERE path = log AND project IS NOT NULL)""",
        [holder],
    ).fetchall()
    for session_id, directory in sessions:
        session_directory = PurePath(normalize_windows_path(directory))
        original_key = next(
            (key for key in map(get_project_key, (session_directory, *session_directory.parents)) if key in tree), None
        )
        if original_key not in subtree:
            continue
        for kind in ("sessions", "runs", "spending"):
            db.execute(
                f"INSERT OR IGNORE INTO moved_rows (kind, row_key, home) SELECT '{kind}', {_ROW_KINDS[kind].key}, ?"
                f" FROM {kind} WHERE session_id = ? AND project = ?",
                [original_key, session_id, holder],
            )


def _read_agents(db: Connection, project: str) -> list[_AgentRecord]:
    names_query = "SELECT name, held_until FROM earlier_names WHERE agent_id = ?"
    return [
        {**row, "names": dict(map(tuple, db.execute(names_query, [row["agent_id"]])))}
        for row in db.execute("SELECT rowid AS rowid, * FROM agents WHERE project = ? ORDER BY rowid", [project])
    ]


def _split_agent(db: Connection, current: _AgentRecord, path: str, subtree: list[str]) -> None:
    """Split the holder's agent `current` into one agent for `path` and one for the holder, where each needs one.

    "Returning" rows and snapshots belong to the paths in `subtree`, and "staying" ones remain with the holder.
    """
    agent_id, holder = current["agent_id"], current["project"]
    snapshots = db.execute(
        """SELECT *, (SELECT project FROM agent_snapshots WHERE agent_id = own.agent_id ORDER BY snapshot_id) AS owner
        FROM agent_snapshots AS own WHERE current_id = ? ORDER BY snapshot_id""",
        [agent_id],
    ).fetchall()
    returning_snapshots = [row for row in snapshots if row["project"] in subtree]
    staying_snapshots = [row for row in snapshots if row["project"] not in subtree]
    returning_record = _choose_record([row for row in returning_snapshots if row["owner"] in subtree], agent_id, path)
    staying_record = _choose_record([row for row in staying_snapshots if row["owner"] not in subtree], agent_id, holder)
    returns_with_id = bool(returning_record and returning_record["agent_id"] == agent_id)
    returning_id = returning_record["agent_id"] if returning_record else _find_agent_id_by_name(db, current, path)
    if not returns_with_id:
        staying_id = agent_id
    else:
        staying_id = staying_record["agent_id"] if staying_record else str(uuid.uuid4())

    new_id = returning_id or str(uuid.uuid4())
    returning_count = _replace_references(db, agent_id, new_id, subtree, is_returning=True)
    staying_count = _replace_references(db, agent_id, staying_id, subtree, is_returning=False)
    if not (returning_snapshots or returning_count):
        return
    db.execute("DELETE FROM controller_registrations WHERE agent_id = ?", [agent_id])
    db.execute("DELETE FROM earlier_names WHERE agent_id = ?", [agent_id])
    db.execute("DELETE FROM agents WHERE agent_id = ?", [agent_id])
    if returning_record or not returning_id:
        _insert_agent(db, {**(returning_record or current), "agent_id": new_id, "project": path})
    if staying_record or staying_count or not returns_with_id:
        # The holder keeps its own earlier names, and those that it has gained since the takeover.
        foreign_names = returning_record["names"] if returning_record else {}
        names = {name: until for name, until in current["names"].items() if name not in foreign_names}
        names |= staying_record["names"] if staying_record else {}
        names.pop(current["display_name"], None)
        is_unchanged = staying_record and all(
            staying_record[key] == current[key] for key in ("display_name", "retired")
        )
        record = staying_record if staying_record and is_unchanged and returns_with_id else current
        _insert_agent(db, {**record, "agent_id": staying_id, "project": holder, "names": names})
    for row in snapshots:
        if (row["project"] in subtree) != (row["owner"] in subtree):
            db.execute("DELETE FROM agent_snapshots WHERE snapshot_id = ?", [row["snapshot_id"]])
        else:
            db.execute(
                "UPDATE agent_snapshots SET current_id = ? WHERE snapshot_id = ?",
                [new_id if row["project"] in subtree else staying_id, row["snapshot_id"]],
            )


def _choose_record(snapshots: list[sqlite3.Row], current_id: str, project: str) -> _AgentRecord | None:
    """Prefer the UUID that is in use, and then the snapshot that was taken in `project`."""
    row = max(snapshots, key=lambda row: (row["agent_id"] == current_id, row["project"] == project), default=None)
    return json.loads(row["record"]) if row else None


def _find_agent_id_by_name(db: Connection, record: _AgentRecord, project: str) -> str | None:
    row = db.execute(
        "SELECT agent_id FROM agents WHERE project = ? AND kind = ? AND display_name = ? ORDER BY retired",
        [project, record["kind"], record["display_name"]],
    ).fetchone()
    return row[0] if row else None


def _replace_references(db: Connection, old_id: str, new_id: str, subtree: list[str], *, is_returning: bool) -> int:
    """Replace `old_id` in the rows that return to `subtree`, or in all others. Return the number of references."""
    return sum(
        db.execute(
            f"UPDATE {_ROW_KINDS[kind].table} SET {column} = :new"
            f" WHERE {column} = :old AND ({_build_returning_condition(kind)}) = :is_returning",
            {"old": old_id, "new": new_id, "subtree": json.dumps(subtree), "is_returning": is_returning},
        ).rowcount
        for kind, column in _AGENT_REFERENCES
    )


def _insert_agent(db: Connection, record: _AgentRecord) -> None:
    columns = {column: value for column, value in record.items() if column != "names"}
    if db.execute("SELECT 1 FROM agents WHERE rowid = ?", [record["rowid"]]).fetchone():
        del columns["rowid"]  # it only orders agents by age
    other_user_query = "SELECT agent_id FROM agents WHERE project = :project AND kind = 'person' AND :kind = 'person'"
    if duplicate := db.execute(other_user_query, record).fetchone():
        merge_agents(db, record["agent_id"], duplicate[0])
    db.execute(f"INSERT INTO agents ({', '.join(columns)}) VALUES (:{', :'.join(columns)})", columns)
    db.executemany(
        "INSERT OR REPLACE INTO earlier_names (agent_id, name, held_until) VALUES (?, ?, ?)",
        ((record["agent_id"], *item) for item in record["names"].items()),
    )
