"""Moving the rows of one project to another."""

from sqlite3 import Connection

from avatar_bridge.common.ids import get_path_comparison_key, is_windows_path, normalize_windows_path

HISTORY_TABLES = ("sessions", "runs", "spending", "logs")
AGENT_REFERENCES = (
    ("runs", "agent_id"),
    ("runs", "who"),
    ("spending", "who"),
    ("controller_registrations", "agent_id"),
    ("signal_queue", "from_agent_id"),
    ("signal_queue", "to_agent_id"),
)
# These two take the old and the new project key as the parameters :old and :new.
IS_IN_OLD_WORK_TREE = "substr(work_tree || '/', 1, length(:old) + 1) IN (:old || '/', :old || '\\')"
REPLACE_WORK_TREE = (
    f"UPDATE signal_queue SET work_tree = :new || substr(work_tree, length(:old) + 1) WHERE {IS_IN_OLD_WORK_TREE}"
)


def move_history(db: Connection, old_key: str, new_key: str) -> None:
    """Move the history of the project `old_key`, and the messages for its work tree, to `new_key`."""
    keys = {"old": old_key, "new": new_key}
    for table in HISTORY_TABLES:
        db.execute(f"UPDATE {table} SET project = :new WHERE project = :old", keys)
    db.execute(REPLACE_WORK_TREE, keys)


def move_agents(db: Connection, old_key: str, new_key: str) -> None:
    """Move the agents of the project `old_key` to `new_key`. Of two with one name, that of `old_key` keeps its UUID."""
    keys = {"old": old_key, "new": new_key}
    pairs = db.execute(
        """SELECT min(old.agent_id), new.agent_id
        FROM agents AS old JOIN agents AS new USING (kind, display_name, retired)
        WHERE old.project = :old AND new.project = :new GROUP BY new.agent_id""",
        keys,
    ).fetchall()
    for kept_id, removed_id in pairs:
        merge_agents(db, kept_id, removed_id)
    db.execute("UPDATE agents SET project = :new WHERE project = :old", keys)


def merge_agents(db: Connection, kept_id: str | None, removed_id: str | None) -> None:
    """Move all references from the agent `removed_id` to the agent `kept_id`, and delete `removed_id`."""
    ids = {"kept": kept_id, "removed": removed_id}
    for table, column in (*AGENT_REFERENCES, ("agent_snapshots", "current_id")):
        db.execute(f"UPDATE {table} SET {column} = :kept WHERE {column} = :removed", ids)
    db.execute("UPDATE OR REPLACE earlier_names SET agent_id = :kept WHERE agent_id = :removed", ids)
    db.execute("DELETE FROM agents WHERE agent_id = :removed", ids)


def get_missing_directory_key(db: Connection, stated_path: str) -> str:
    """Return the key for a directory that a log states and this machine lacks.

    A Windows path gets the spelling that is stored already, because nothing else shows its real letter case.
    """
    if not is_windows_path(stated_path):
        return stated_path
    row = db.execute(
        """SELECT path FROM projects WHERE path = :key COLLATE NOCASE
        UNION ALL SELECT project FROM sessions WHERE project = :key COLLATE NOCASE
        UNION ALL SELECT :key LIMIT 1""",
        {"key": normalize_windows_path(stated_path)},
    ).fetchone()
    return str(row[0])


def merge_path_variants(db: Connection) -> None:
    """Merge the projects whose keys are spellings of one Windows path. The oldest agents keep their UUIDs."""
    queries = (
        "SELECT project FROM agents GROUP BY project ORDER BY min(first_seen_at)",
        "SELECT path FROM projects",
        *(f"SELECT DISTINCT project FROM {table} WHERE project IS NOT NULL" for table in HISTORY_TABLES),
        "SELECT DISTINCT work_tree FROM signal_queue WHERE work_tree IS NOT NULL",
    )
    variants_by_path: dict[str, list[str]] = {}
    for key in filter(is_windows_path, dict.fromkeys(row[0] for query in queries for row in db.execute(query))):
        variants_by_path.setdefault(get_path_comparison_key(key), []).append(key)
    for variants in variants_by_path.values():
        new_key = normalize_windows_path(variants[0])
        # Each move gives precedence to the agents that it moves, so the oldest go last.
        temporary_key = f"{new_key}?"  # no Windows path has this character
        for key in reversed(variants):
            move_agents(db, key, temporary_key)
        move_agents(db, temporary_key, new_key)
        for key in variants:
            if key != new_key:
                move_history(db, key, new_key)
                db.execute("UPDATE OR IGNORE projects SET path = ? WHERE path = ?", [new_key, key])
                db.execute("DELETE FROM projects WHERE path = ?", [key])
                db.execute("UPDATE projects SET goes_to = ? WHERE goes_to = ?", [new_key, key])
    db.execute("UPDATE projects SET goes_to = NULL WHERE goes_to = path")
