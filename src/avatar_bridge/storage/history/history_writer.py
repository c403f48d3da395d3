"""Writing a session to the history. Prompts, commands and tool output are never stored.

Each new record of a session replaces its rows. Rows that the record lacks were removed from the log by a rewind. They
are kept and marked as rewound, because their usage was billed.
"""

import json
import os
import sqlite3
from functools import lru_cache
from pathlib import Path

from avatar_bridge.common.ids import get_project_key
from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.engine.views.session_records import AgentUsageRecord, SessionRecord, UsageEntry
from avatar_bridge.storage.database import IN_JSON_ARRAY, Connection
from avatar_bridge.storage.history.format_1 import upgrade_run_keys
from avatar_bridge.storage.history.history_merge import (
    exclude_copied_records,
    merge_stored_usage,
    subtract_rewound_usage,
)
from avatar_bridge.storage.history.logs import erase_session_text, get_log_key
from avatar_bridge.storage.history.packing import pack_activity, pack_calls
from avatar_bridge.storage.project_merging import get_missing_directory_key


def save_session(
    db: Connection,
    session: SessionRecord,
    log: Path | None,
    *,
    is_rewritten: bool = False,
    is_project_assigned: bool = False,
) -> None:
    """Write `session`, which was read from `log`. If `log` is None, no title, task or file path is stored.

    `is_rewritten` means that the log was truncated or replaced, and `is_project_assigned` that the user chose the
    project. A record from a second copy of the log is ignored unless it has later events.
    """
    stored_session = db.execute("SELECT * FROM sessions WHERE session_id = ?", [session.session_id]).fetchone()
    log_key = get_log_key(log) if log else None
    project = _resolve_project_key(db, session.project, session)
    is_copy = stored_session and stored_session["log"] not in (None, log_key) and os.path.isfile(stored_session["log"])
    if is_copy and session.last_event_at <= stored_session["last_event_at"] and not is_project_assigned:
        return
    if stored_session and log_key and stored_session["log"] not in (None, log_key):
        erase_session_text(db, session.session_id)  # the previous log's text would outlive that log
    _upsert_session_row(db, session, log_key, project)
    upgrade_run_keys(db, session)
    run_keys = json.dumps([agent_record.run.key for agent_record in session.agent_records])
    stored_runs = {
        row["run_key"]: row for row in db.execute(f"SELECT * FROM runs WHERE run_key {IN_JSON_ARRAY}", [run_keys])
    }
    agent_records, changed_session_ids = exclude_copied_records(db, session, stored_runs)
    if stored_session:
        if not session.has_logged_calls:
            agent_records = merge_stored_usage(db, session, agent_records)
        _clear_replaced_rows(db, session, agent_records, is_rewritten=is_rewritten)
        if session.rewound_usage_included_until:
            agent_records = subtract_rewound_usage(db, session, agent_records)
    for agent_record in agent_records:
        _save_agent_record(db, session, agent_record, stored_runs.get(agent_record.run.key), keeps_text=log is not None)
    if not all(_has_rewound_usage(db, session.session_id, *rewind) for rewind in session.rewinds):
        db.execute("UPDATE sessions SET partial = 1 WHERE session_id = ?", [session.session_id])
    if is_project_assigned:
        for table in ("runs", "spending"):  # this also moves the rewound rows
            db.execute(f"UPDATE {table} SET project = ? WHERE session_id = ?", [project, session.session_id])
    for session_id in {session.session_id, *changed_session_ids}:
        _update_run_totals(db, session_id)


def _has_rewound_usage(db: Connection, session_id: str, start: float, end: float) -> bool:
    """Return whether usage between `start` and `end` was stored before a rewind removed it from the log."""
    query = "SELECT 1 FROM spending WHERE session_id = ? AND rewound AND at BETWEEN ? AND ?"
    return db.execute(query, [session_id, start, end]).fetchone() is not None


@lru_cache(maxsize=1024)  # names and paths repeat
def _mask_text(text: str | None) -> str | None:
    return text and mask_secrets(text)


def _resolve_project_key(db: Connection, project: Path | None, session: SessionRecord) -> str:
    """Return the key of `project`, or if it is None, that of the missing directory which `session` states."""
    if project:
        return get_project_key(project)
    return get_missing_directory_key(db, session.repository_root or session.directory or "")


def _upsert_session_row(db: Connection, session: SessionRecord, log_key: bytes | None, project: str) -> None:
    text = {"title": _mask_text(session.title), "branch": _mask_text(session.branch)}
    log_fields = text if log_key else {"title": None, "branch": None, "ended": False}
    db.execute(
        """INSERT INTO sessions (
            session_id, project, log, title, branch, folder, top, head_commit, stray, started_at, last_event_at,
            partial, ended
        ) VALUES (
            :session_id, :project, :log, :title, :branch, :folder, :top, :head_commit, :stray, :started_at,
            :last_event_at, :partial, :ended
        ) ON CONFLICT DO UPDATE SET
            (log, title, branch) = (coalesce(:log, log), coalesce(:title, title), coalesce(:branch, branch)),
            (project, folder, top, head_commit, stray) = (:project, :folder, :top, :head_commit, :stray),
            (started_at, last_event_at, partial) = (:started_at, :last_event_at, :partial),
            ended = :ended OR (ended AND last_event_at = :last_event_at)""",
        {
            "session_id": session.session_id,
            "project": project,
            "log": log_key,
            "folder": session.directory,
            "top": session.repository_root,
            "head_commit": session.head_commit,
            "stray": session.project is None,
            "started_at": session.started_at,
            "last_event_at": session.last_event_at,
            "partial": session.is_partial,
            "ended": session.has_ended,
            **log_fields,
        },
    )


def _clear_replaced_rows(
    db: Connection, session: SessionRecord, agent_records: list[AgentUsageRecord], *, is_rewritten: bool
) -> None:
    """Delete the usage rows that `agent_records` replace, and mark the session's remaining rows as rewound."""
    run_keys = json.dumps([agent_record.run.key for agent_record in agent_records])
    # In a joined log, a run may continue in a turn of the next session.
    turns = {
        *session.start_times_by_turn_key,
        *(entry.turn_segment.turn_key for agent_record in agent_records for entry in agent_record.entries),
    }
    db.execute(
        f"DELETE FROM spending WHERE run_key {IN_JSON_ARRAY} AND (runs OR turn_key = '' OR turn_key {IN_JSON_ARRAY})",
        [run_keys, json.dumps(list(turns))],
    )
    # A row that is later than the last event may come from live events that the log does not have yet.
    until = float("inf") if is_rewritten else session.last_event_at
    db.execute("UPDATE spending SET rewound = 1 WHERE session_id = ? AND at <= ?", [session.session_id, until])
    db.execute(
        "UPDATE runs SET rewound = 1, status = iif(status = 'unfinished', 'interrupted', status)"
        " WHERE session_id = ? AND started_at <= ?",
        [session.session_id, until],
    )


def _save_agent_record(
    db: Connection,
    session: SessionRecord,
    record: AgentUsageRecord,
    stored_run: sqlite3.Row | None,
    *,
    keeps_text: bool,
) -> None:
    """Write `record` to `runs`, `spending` and `files`. `stored_run` is its previous row in `runs`, if any."""
    kind, run = record.kind, record.run
    entries = [
        entry
        for entry in record.entries
        if entry.run_count or entry.tokens or entry.nano_credits or entry.milli_premium
    ]
    if kind == "unattributed" and not entries and not stored_run:
        return
    project = _resolve_project_key(db, run.project, session)
    agent_id = run.agent_id
    status = "unfinished" if run.is_live else run.status
    if stored_run:
        if stored_run["project"] == project:  # a run keeps its first agent, however the team's files change
            agent_id = stored_run["agent_id"] or agent_id
        is_unchanged = (
            stored_run["last_active_at"] == run.last_active_at and stored_run["tool_calls"] == run.tool_call_count
        )
        if run.is_live and is_unchanged:
            status = stored_run["status"]  # a sidecar may have seen Copilot exit
    if agent_id and not db.execute("SELECT 1 FROM agents WHERE agent_id = ?", [agent_id]).fetchone():
        agent_id = None
    name = _mask_text(run.name)
    task = _mask_text(run.task) if keeps_text else None
    agent_key = agent_id or f"{'label' if kind == 'run' else kind}:{name}"
    if stored_run and stored_run["session_id"] != session.session_id:  # its text came from another session's log
        db.execute("DELETE FROM files WHERE run_key = ?", [run.key])
    elif stored_run and not keeps_text:
        task = stored_run["task"]
    db.execute(
        """INSERT OR REPLACE INTO runs (
            run_key, project, session_id, instance_id, kind, who, agent_id, label,
            status, model, started_at, last_active_at, seconds, tool_calls,
            task, copied, activity
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        [
            *(run.key, project, session.session_id, run.instance_id, kind, agent_key, agent_id, name),
            *(status, run.model, run.started_at, run.last_active_at, run.worked_seconds, run.tool_call_count),
            *(task, run.started_at < session.started_at, pack_activity(record.work, run.started_at)),
        ],
    )
    if stored_run and (stored_run["who"], stored_run["project"]) != (agent_key, project):
        db.execute("UPDATE spending SET who = ?, project = ? WHERE run_key = ?", [agent_key, project, run.key])

    def get_entry_project(entry: UsageEntry) -> str:
        # A run stays in the project in which it began. The main agent moves with the session.
        segment_project = entry.turn_segment.project
        return get_project_key(segment_project) if segment_project and kind != "run" else project

    db.executemany(
        """INSERT INTO spending (
            run_key, session_id, turn_key, project, who,
            model, at, runs, tokens, nano_credits, milli_premium,
            calls, estimated_from, estimated_until, rewound
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)""",
        (
            (
                *(run.key, session.session_id, entry.turn_segment.turn_key, get_entry_project(entry), agent_key),
                *(entry.model, entry.timestamp, entry.run_count, entry.tokens, entry.nano_credits, entry.milli_premium),
                *(pack_calls(entry.calls, entry.timestamp), *(entry.estimated_interval or (None, None))),
            )
            for entry in entries
        ),
    )
    if keeps_text and record.files:
        paths = ((run.key, _mask_text(path.replace("\\", "/"))) for path in record.files)
        db.executemany("INSERT OR IGNORE INTO files (run_key, path) VALUES (?, ?)", paths)


def _update_run_totals(db: Connection, session_id: str) -> None:
    """Set `tokens` and `credits` of each run of `session_id` to the sum of its rows in `spending`."""
    db.execute(
        """UPDATE runs SET (tokens, credits) = (
            SELECT nullif(sum(tokens), 0), nullif(sum(nano_credits) / 1e9, 0) FROM spending
            WHERE spending.run_key = runs.run_key
        ) WHERE session_id = ?""",
        [session_id],
    )
