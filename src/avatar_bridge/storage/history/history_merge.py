"""Reconciling a new record of a session with the stored rows, so that all usage is counted exactly once."""

import json
import sqlite3
from collections import Counter
from pathlib import Path

from avatar_bridge.engine.usage.ledger import TurnSegment
from avatar_bridge.engine.views.session_records import AgentUsageRecord, SessionRecord, UsageEntry
from avatar_bridge.storage.database import IN_JSON_ARRAY, Connection
from avatar_bridge.storage.history.packing import unpack_calls

# For each measure, its field in `UsageEntry` and its column in `spending`.
_MEASURE_COLUMNS = frozendict(tokens="tokens", nano_credits="nano_credits", milli_premium="milli_premium")


def exclude_copied_records(
    db: Connection, session: SessionRecord, stored_runs: dict[str, sqlite3.Row]
) -> tuple[list[AgentUsageRecord], set[str]]:
    """Return the agent records that `session` owns, and the ids of the sessions from which it took turns.

    A fork repeats its parent's turns and runs, but each belongs to one session. What another session has stored is
    omitted, unless that session only copied it: then its rows are deleted. `stored_runs` has rows of `runs` by key.
    """
    foreign_runs = {key: row for key, row in stored_runs.items() if row["session_id"] != session.session_id}
    foreign_turns, changed_session_ids = _claim_turns(db, session, has_foreign_runs=bool(foreign_runs))
    own_records = []
    for record in session.agent_records:
        if not (foreign_run := foreign_runs.get(record.run.key)):
            keeps_all = record.kind == "run" or not foreign_turns
            entries = [
                entry for entry in record.entries if keeps_all or entry.turn_segment.turn_key not in foreign_turns
            ]
            own_records.append(record._replace(entries=entries))
        elif foreign_run["copied"] and record.run.started_at >= session.started_at:
            db.execute("DELETE FROM spending WHERE run_key = ?", [record.run.key])
            own_records.append(record)
    return own_records, changed_session_ids


def _claim_turns(db: Connection, session: SessionRecord, *, has_foreign_runs: bool) -> tuple[set[str], set[str]]:
    """Store the turns that `session` owns. Return the keys of its other turns, and the sessions that lost a turn."""
    foreign_turns: set[str] = set()
    changed_session_ids: set[str] = set()
    rows = db.execute(
        f"SELECT turn_key, session_id, copied FROM turns WHERE session_id != ? AND turn_key {IN_JSON_ARRAY}",
        [session.session_id, json.dumps(list(session.start_times_by_turn_key))],
    )
    for turn_key, owner_id, is_owners_copy in rows.fetchall():
        is_original = session.start_times_by_turn_key[turn_key] >= session.started_at
        if is_owners_copy and is_original:
            is_not_run = "run_key IN (SELECT run_key FROM runs WHERE session_id = ? AND kind != 'run')"
            db.execute(f"DELETE FROM spending WHERE {is_not_run} AND turn_key = ?", [owner_id, turn_key])
            db.execute("DELETE FROM turns WHERE session_id = ? AND turn_key = ?", [owner_id, turn_key])
            changed_session_ids.add(owner_id)
        elif has_foreign_runs or not is_original:
            foreign_turns.add(turn_key)
    db.executemany(
        "INSERT OR REPLACE INTO turns (turn_key, session_id, copied) VALUES (?, ?, ?)",
        (
            (turn_key, session.session_id, timestamp < session.started_at)
            for turn_key, timestamp in session.start_times_by_turn_key.items()
            if turn_key and turn_key not in foreign_turns
        ),
    )
    return foreign_turns, changed_session_ids


def merge_stored_usage(
    db: Connection, session: SessionRecord, records: list[AgentUsageRecord]
) -> list[AgentUsageRecord]:
    """Return `records` plus the stored usage of each agent, turn and measure for which they have none.

    Live events report calls that the log of an older version lacks, and reading that log must not lose them.
    """
    rows = db.execute("SELECT * FROM spending WHERE session_id = ? AND NOT rewound", [session.session_id]).fetchall()
    records_by_key = {record.run.key: record._replace(entries=list(record.entries)) for record in records}
    unattributed_entries = [record.entries for record in records_by_key.values() if record.kind == "unattributed"]
    main_entries = [record.entries for record in records_by_key.values() if record.kind == "main"]
    for field, column in _MEASURE_COLUMNS.items():
        # A row of format 1 has an empty turn key, and covers its entire run.
        measured_pairs = {
            (run_key, turn_key)
            for run_key, record in records_by_key.items()
            for entry in record.entries
            if getattr(entry, field)
            for turn_key in (entry.turn_segment.turn_key, "")
        }
        measured_turns = {turn_key for _, turn_key in measured_pairs}
        duplicated_amounts: Counter[str] = Counter()  # by kind: what `records` also have, under another agent
        for row in rows:
            record, turn_key = records_by_key.get(row["run_key"]), row["turn_key"]
            if not record or not row[column] or (row["run_key"], turn_key) in measured_pairs:
                continue
            if turn_key and turn_key not in session.start_times_by_turn_key:
                continue
            if turn_key in measured_turns:
                if record.kind == "unattributed":
                    continue
                duplicated_amounts[record.kind] += row[column]
            record.entries.append(_build_empty_entry(session, row)._replace(**{field: row[column]}))
        _subtract_amount(unattributed_entries, field, duplicated_amounts["main"])
        _subtract_amount(unattributed_entries + main_entries, field, duplicated_amounts["run"])
    return list(records_by_key.values())


def _build_empty_entry(session: SessionRecord, row: sqlite3.Row) -> UsageEntry:
    """Return the entry for `row` of `spending`, with all amounts set to 0."""
    project = Path(row["project"]) if session.project else None
    return UsageEntry(
        turn_segment=TurnSegment(session.session_id, row["turn_key"], project=project),
        model=row["model"],
        timestamp=row["at"],
        run_count=0,
        tokens=0,
        nano_credits=0,
        milli_premium=0,
        calls=unpack_calls(row["calls"], row["at"]),
        estimated_interval=row["estimated_until"] and (row["estimated_from"], row["estimated_until"]),
    )


def subtract_rewound_usage(
    db: Connection, session: SessionRecord, records: list[AgentUsageRecord]
) -> list[AgentUsageRecord]:
    """Return `records` minus the usage that is stored as rewound.

    The total of an old Copilot version still includes that usage, which appears as unattributed or as the main agent's.
    """
    records = [record._replace(entries=list(record.entries)) for record in records]
    entry_lists = [record.entries for kind in ("unattributed", "main") for record in records if record.kind == kind]
    rows = db.execute(
        """SELECT model, max(at) AS at, sum(tokens) AS tokens, sum(nano_credits) AS nano_credits,
            sum(milli_premium) AS milli_premium
        FROM spending WHERE session_id = ? AND rewound AND spending.at <= ? GROUP BY model""",
        [session.session_id, session.rewound_usage_included_until],
    )
    for row in rows.fetchall():
        for entries in entry_lists:
            entries.sort(key=lambda entry: (entry.model != row["model"], abs(entry.timestamp - row["at"])))
        for field, column in _MEASURE_COLUMNS.items():
            _subtract_amount(entry_lists, field, row[column])
    return records


def _subtract_amount(entry_lists: list[list[UsageEntry]], field: str, amount: int) -> None:
    """Subtract a total of `amount` from `field` of the entries, in order and in place. No entry goes below 0."""
    for entries in entry_lists:
        for index, entry in enumerate(entries):
            if subtracted := min(amount, getattr(entry, field)):
                entries[index] = entry._replace(**{field: getattr(entry, field) - subtracted})
                amount -= subtracted
