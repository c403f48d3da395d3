"""Queries of the history. Every sum comes from the table `spending`, so all groupings add up to one total.

An agent key is the value of the column `who`: a member's UUID, or a prefix such as "main:" and a name.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import PureWindowsPath
from typing import Any, Literal, NamedTuple

from avatar_bridge.common.time_range import SLOT_SECONDS, TimeRange, get_slot_start
from avatar_bridge.common.timestamps import format_timestamp
from avatar_bridge.storage.database import IN_JSON_ARRAY, NO_LIMIT, Connection
from avatar_bridge.storage.history.range_sums import (
    UsageSum,
    WorkSum,
    is_boundary_in_estimated_interval,
    sum_usage,
    sum_work,
)

Grouping = Literal["agent", "model", "day", "project", "session"]
Row = dict[str, Any]  # has the keys of a type in `schema.history`, which is not imported to keep commands fast
OUTCOMES = ("done", "failed", "cancelled", "interrupted", "unfinished")
UNKNOWN_KEY = "unknown"
_GROUPING_COLUMNS = frozendict(agent="who", model="model", project="project", session="session_id")
_KINDS_BY_KEY_PREFIX = frozendict(label="other", main="main", unattributed="unattributed")


class HistoryFilter(NamedTuple):
    """The conditions of a query. An empty field matches everything.

    `paths` are alternative spellings of one file or directory. A spelling that begins with `//` is relative to the root
    of the work tree, and one with `/` may start at any directory.
    """

    project: str | None = None
    since: float = 0
    agent_keys: Sequence[str] = ()
    paths: Sequence[str] = ()
    search: str | None = None

    @property
    def time_range(self) -> TimeRange:
        """The range from `since` on."""
        return TimeRange(self.since)

    def build_condition(self, db: Connection, time_column: str | None) -> tuple[str, dict[str, object]]:
        """Return an SQL condition that is valid for `runs` and `spending`, and its parameters.

        `since` applies to `time_column`, unless that is None. The SQL functions that it needs are registered on `db`.
        """
        conditions = ["TRUE"]
        if self.project is not None:
            conditions.append("project = :project")
        if self.since and time_column:
            conditions.append(f"{time_column} >= :since")
        if self.agent_keys:
            conditions.append("who IN (SELECT value FROM json_each(:agent_keys))")
        if self.paths:
            db.create_function("matches_path", 1, self._matches_path)
            conditions.append("run_key IN (SELECT run_key FROM files WHERE matches_path(path))")
        if self.search:
            words = self.search.casefold().split()
            db.create_function("matches_search", 1, lambda text: all(word in text.casefold() for word in words))
            conditions.append(
                """run_key IN (SELECT run_key FROM runs AS run WHERE matches_search(
                    coalesce(task, '') || ' ' ||
                    coalesce((SELECT group_concat(path, ' ') FROM files WHERE run_key = run.run_key), '') || ' ' ||
                    coalesce((SELECT branch FROM sessions WHERE kind = 'main' AND session_id = run.session_id), '')
                ))"""
            )
        return " AND ".join(conditions), {
            "project": self.project,
            "since": self.since,
            "agent_keys": json.dumps(list(self.agent_keys)),
        }

    def _matches_path(self, stored_path: str) -> bool:
        # An absolute stored path is in another work tree, whose root is unknown.
        prefix = "/" if PureWindowsPath(stored_path).root else "//"
        normalized_path = f"{prefix}{stored_path.casefold().lstrip('/')}/"
        patterns = (path.casefold() for path in self.paths)
        if normalized_path[1] != "/":
            patterns = (pattern.replace("//", "/", 1) for pattern in patterns)
        return any(f"{pattern.rstrip('/')}/" in normalized_path for pattern in patterns)


def query_total(db: Connection, history_filter: HistoryFilter, agent_rows: list[Row]) -> Row:
    """Return the sum of `agent_rows`, which come from `query_agents`, and whether it is partial."""
    condition, parameters = history_filter.build_condition(db, "last_active_at")
    partial_sessions = db.execute(
        "SELECT 1 FROM sessions WHERE partial"
        f" AND EXISTS (SELECT 1 FROM runs WHERE runs.session_id = sessions.session_id AND {condition})",
        parameters,
    )
    is_partial = bool(partial_sessions.fetchone()) or is_boundary_in_estimated_interval(
        db, history_filter.time_range, history_filter.build_condition(db, None)
    )
    return {**sum_rows(agent_rows), "partial": is_partial}


def sum_rows(rows: list[Row]) -> Row:
    """Return the sums of the runs and of each measure in `rows`. A measure whose sum is 0 is None."""
    totals = {name: round(sum(row[name] or 0 for row in rows), 9) for name in ("tokens", "credits", "premiumRequests")}
    return {"runs": sum(row["runs"] for row in rows), **{name: value or None for name, value in totals.items()}}


def query_groups(db: Connection, history_filter: HistoryFilter, group_by: Grouping) -> list[Row]:
    """Return the usage grouped `group_by`. Days and sessions are sorted by time, other groups by descending cost."""
    if group_by == "day":
        return [{"key": day, **build_usage_fields(sums[None])} for day, sums in query_days(db, history_filter, "NULL")]
    sums = sum_usage(
        db, history_filter.time_range, history_filter.build_condition(db, None), group_by=_GROUPING_COLUMNS[group_by]
    )
    if group_by == "session":
        keys = sorted(sums, key=lambda key: sums[key].first_at)
    else:
        keys = sorted(sums, key=lambda key: (-sums[key].nano_credits, -sums[key].tokens, key or ""))
    names = query_agent_names(db, keys, disambiguate=True) if group_by == "agent" else {}
    session_fields = _query_session_fields(db, keys) if group_by == "session" else {}
    return [
        {"key": names.get(key, key) or UNKNOWN_KEY, **build_usage_fields(sums[key]), **session_fields.get(key, {})}
        for key in keys
    ]


def query_days(db: Connection, history_filter: HistoryFilter, column: str) -> Iterator[tuple[str, dict[Any, UsageSum]]]:
    """Yield each local day that has usage, with its sums by the SQL expression `column`.

    It runs one query for each day, so that SQLite has few rows to sort.
    """
    condition, parameters = history_filter.build_condition(db, None)
    if history_filter.paths or history_filter.search:  # avoid repeating the search for each day
        db.execute("DROP TABLE IF EXISTS temp.matching_usage")
        db.execute(f"CREATE TEMP TABLE matching_usage AS SELECT * FROM spending WHERE {condition}", parameters)
        table, condition = "temp.matching_usage", "TRUE"
    else:
        table = "spending INDEXED BY spending_by_time"
    start = get_slot_start(history_filter.since)
    next_row_query = f"SELECT min(at) FROM {table} WHERE at >= :start AND {condition}"
    while (first_timestamp := db.execute(next_row_query, {**parameters, "start": start}).fetchone()[0]) is not None:
        day = date.fromtimestamp(first_timestamp) if first_timestamp else None
        next_midnight = datetime.combine(day + timedelta(1), time()).timestamp() if day else 0
        end = max(get_slot_start(first_timestamp) + SLOT_SECONDS, next_midnight)
        time_range = TimeRange(max(history_filter.since, get_slot_start(first_timestamp)), end)
        if sums := sum_usage(db, time_range, (condition, parameters), group_by=column, table=table):
            yield day.isoformat() if day else UNKNOWN_KEY, sums
        start = end


def query_agents(db: Connection, history_filter: HistoryFilter) -> list[Row]:
    """Return one row for each agent key: members, then other labels, main agents, and unattributed usage."""
    usage_sums = sum_usage(db, history_filter.time_range, history_filter.build_condition(db, None), group_by="who")
    work_sums = defaultdict(WorkSum, sum_work(db, history_filter.time_range, history_filter.build_condition(db, None)))
    for agent_key, work_sum in work_sums.items():
        if agent_key not in usage_sums and (work_sum.seconds or work_sum.tool_calls) and _has_usage(db, agent_key):
            usage_sums[agent_key] = UsageSum()  # it worked in the range, but made its model calls before
    condition, parameters = history_filter.build_condition(db, "started_at")
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for agent_key, status, count in db.execute(
        f"SELECT who, status, count(*) FROM runs WHERE {condition} GROUP BY 1, 2", parameters
    ):
        outcomes[agent_key][status] = count
    names = query_agent_names(db, usage_sums)
    projects = dict(map(tuple, db.execute("SELECT agent_id, project FROM agents")))
    rows = [
        {
            "displayName": names[agent_key],
            "agentUuid": agent_key if (kind := get_agent_kind(agent_key)) == "member" else None,
            "kind": kind,
            "project": projects.get(agent_key),
            **build_usage_fields(usage_sum),
            "outcomes": {outcome: outcomes[agent_key][outcome] if usage_sum.runs else 0 for outcome in OUTCOMES},
            "seconds": round(work_sums[agent_key].seconds, 3),
            "toolCalls": work_sums[agent_key].tool_calls,
            "lastStartedAt": format_timestamp(
                (usage_sum.runs and work_sums[agent_key].last_started_at)
                or usage_sum.last_at
                or work_sums[agent_key].last_started_at
            ),
        }
        for agent_key, usage_sum in usage_sums.items()
    ]
    kind_order = ["member", *_KINDS_BY_KEY_PREFIX.values()]
    return sorted(rows, key=lambda row: (kind_order.index(row["kind"]), -row["runs"], row["displayName"]))


def _has_usage(db: Connection, agent_key: str) -> bool:
    return db.execute("SELECT 1 FROM spending WHERE who = ?", [agent_key]).fetchone() is not None


def query_median_seconds(
    db: Connection, history_filter: HistoryFilter, agent_key: str, done_count: int
) -> float | None:
    """Return the median duration of the `done_count` runs of `agent_key` whose status is "done", or None."""
    condition, parameters = history_filter.build_condition(db, "started_at")
    median = db.execute(
        f"""SELECT avg(seconds) FROM (
            SELECT seconds FROM runs INDEXED BY runs_by_who WHERE who = :agent_key AND status = 'done' AND {condition}
            ORDER BY seconds LIMIT :count OFFSET :skipped
        )""",
        {**parameters, "agent_key": agent_key, "count": 2 - done_count % 2, "skipped": (done_count - 1) // 2},
    ).fetchone()[0]
    return None if median is None else round(float(median), 3)


def query_runs(
    db: Connection,
    history_filter: HistoryFilter,
    *,
    order_by_cost: bool = False,
    limit: int = NO_LIMIT,
    excluded_session_id: str | None = None,
) -> list[Row]:
    """Return up to `limit` rows (-1 for all) of runs and main agents, latest first.

    With `order_by_cost`, return only runs that used tokens, by descending cost.
    """
    condition, parameters = history_filter.build_condition(
        db, "started_at" if order_by_cost else "iif(kind = 'run', started_at, last_active_at)"
    )
    kind_condition = "kind = 'run' AND tokens > 0" if order_by_cost else "kind != 'unattributed'"
    order = "credits DESC, tokens DESC" if order_by_cost else "started_at DESC"
    rows = db.execute(
        f"""SELECT selected.*, title, log IS NOT NULL AS has_log FROM (
            SELECT * FROM runs WHERE {condition} AND {kind_condition} AND session_id IS NOT :excluded_session_id
            ORDER BY {order} LIMIT :limit
        ) AS selected LEFT JOIN sessions USING (session_id) ORDER BY {order.replace("started", "selected.started")}""",
        {**parameters, "excluded_session_id": excluded_session_id, "limit": limit},
    ).fetchall()
    names = query_agent_names(db, {row["who"] for row in rows})
    return [
        {
            "displayName": names[row["who"]],
            "agentUuid": row["agent_id"],
            "kind": get_agent_kind(row["who"]),
            "task": row["task"],
            "project": row["project"],
            "sessionId": row["session_id"] or None,
            "sessionTitle": row["title"],
            "hasLog": bool(row["has_log"]),
            "instanceId": row["instance_id"],
            "startedAt": format_timestamp(row["started_at"]),
            "status": row["status"],
            "rewound": bool(row["rewound"]),
            "model": row["model"],
            "seconds": round(row["seconds"], 3),
            "toolCalls": row["tool_calls"],
            "tokens": row["tokens"],
            "credits": row["credits"],
        }
        for row in rows
    ]


def get_agent_kind(agent_key: str) -> str:
    """Return "member", "other", "main" or "unattributed" for `agent_key`."""
    return _KINDS_BY_KEY_PREFIX.get(agent_key.partition(":")[0], "member")


def query_agent_keys(db: Connection) -> list[str]:
    """Return the key of every agent that has a run in the history."""
    return [row[0] for row in db.execute("SELECT DISTINCT who FROM runs")]


def query_agent_names(db: Connection, agent_keys: Iterable[str], *, disambiguate: bool = False) -> dict[str, str]:
    """Return the display name for each of `agent_keys`.

    With `disambiguate`, equal names get their project as a suffix, and if still equal, their kind or UUID.
    """
    keys = list(agent_keys)
    query = f"SELECT agent_id, display_name, project FROM agents WHERE agent_id {IN_JSON_ARRAY}"
    members = {row["agent_id"]: row for row in db.execute(query, [json.dumps(keys)])}
    names = {key: members[key]["display_name"] if key in members else key.partition(":")[2] for key in keys}
    if disambiguate:
        project_suffixes = {key: PureWindowsPath(row["project"]).name for key, row in members.items()}
        key_suffixes = {key: key[:8] if key in members else get_agent_kind(key) for key in keys}
        for suffixes in (project_suffixes, key_suffixes):
            name_counts = Counter(names.values())
            names |= {
                key: f"{names[key]} ({suffix})" for key, suffix in suffixes.items() if name_counts[names[key]] > 1
            }
    return names


def _query_session_fields(db: Connection, session_ids: list[str]) -> dict[str, Row]:
    rows = db.execute(f"SELECT * FROM sessions WHERE session_id {IN_JSON_ARRAY}", [json.dumps(session_ids)])
    return {
        row["session_id"]: {
            "title": row["title"],
            "branch": row["branch"],
            "project": row["project"],
            "startedAt": format_timestamp(row["started_at"]),
        }
        for row in rows
    }


def build_usage_fields(usage_sum: UsageSum) -> Row:
    """Return the JSON fields for `usage_sum`, in whole units. A measure that is 0 is None."""
    return {
        "runs": usage_sum.runs,
        "tokens": usage_sum.tokens or None,
        "credits": round(usage_sum.nano_credits / 1e9, 9) if usage_sum.nano_credits else None,
        "premiumRequests": usage_sum.milli_premium / 1000 if usage_sum.milli_premium else None,
    }
