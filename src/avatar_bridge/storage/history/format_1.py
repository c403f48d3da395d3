"""The parts of the migration from format 1 that can be completed only when a session's log is read."""

import json
import os

from avatar_bridge.common.ids import get_project_key
from avatar_bridge.engine.views.session_records import SessionRecord
from avatar_bridge.storage.database import IN_JSON_ARRAY, Connection


def upgrade_run_keys(db: Connection, session: SessionRecord) -> None:
    """Complete the stored keys of the runs of `session`.

    In format 1, the key of a run without a UUID lacks its suffix: a space and the id of the run's first event.
    """
    run_keys = (record.run.key for record in session.agent_records)
    new_keys = {key.rpartition(" ")[0]: key for key in run_keys if " " in key}
    if not new_keys:
        return
    rows = db.execute(f"SELECT run_key FROM runs WHERE run_key {IN_JSON_ARRAY}", [json.dumps(list(new_keys))])
    for (old_key,) in rows.fetchall():
        for table in ("runs", "spending"):
            db.execute(f"UPDATE {table} SET run_key = ? WHERE run_key = ?", [new_keys[old_key], old_key])


def get_migrated_projects(db: Connection) -> dict[str, str]:
    """Return the project of each session whose log was not read since the migration, by session id."""
    rows = db.execute("SELECT session_id, project FROM sessions WHERE log IS NULL AND folder IS NULL AND NOT stray")
    return dict(map(tuple, rows))


def infer_assigned_project(records: list[SessionRecord], migrated_projects: dict[str, str]) -> str | None:
    """Return the project to which the user had assigned the log with `records`, or None.

    Format 1 does not record an assignment, so it is inferred from a stored project that the log does not name.
    """
    project = migrated_projects.get(records[0].session_id) if records else None
    logged_projects = (
        get_project_key(agent_record.run.project)
        for record in records
        for agent_record in record.agent_records
        if agent_record.run.project
    )
    return project if project and project not in logged_projects and os.path.isdir(project) else None
