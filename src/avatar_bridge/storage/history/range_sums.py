"""Summing usage and work within a range of time.

SQLite sums the rows that are entirely inside the range. Only the rows that a boundary divides are unpacked.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from avatar_bridge.common.time_range import SLOT_SECONDS, TimeRange, get_slot_start
from avatar_bridge.storage.database import Connection
from avatar_bridge.storage.history.packing import unpack_activity, unpack_calls

_MEASURE_COLUMNS = ("tokens", "nano_credits", "milli_premium")

# SQL that is valid for both `runs` and `spending`, and its named parameters
type Condition = tuple[str, Mapping[str, object]]


class UsageSum(NamedTuple):
    """A sum of rows of `spending`. `first_at` and `last_at` are the timestamps of the first and the last row."""

    runs: int = 0
    tokens: int = 0
    nano_credits: int = 0
    milli_premium: int = 0
    first_at: float = inf
    last_at: float = 0

    def add_sum(self, other: UsageSum) -> UsageSum:
        """Return the sum of this and `other`."""
        return UsageSum(
            self.runs + other.runs,
            self.tokens + other.tokens,
            self.nano_credits + other.nano_credits,
            self.milli_premium + other.milli_premium,
            min(self.first_at, other.first_at),
            max(self.last_at, other.last_at),
        )


class WorkSum(NamedTuple):
    """A sum of rows of `runs`. `last_started_at` is the latest start among them."""

    seconds: float = 0
    tool_calls: int = 0
    last_started_at: float = 0

    def add_sum(self, other: WorkSum) -> WorkSum:
        """Return the sum of this and `other`."""
        last_started_at = max(self.last_started_at, other.last_started_at)
        return WorkSum(self.seconds + other.seconds, self.tool_calls + other.tool_calls, last_started_at)


def sum_usage(
    db: Connection, time_range: TimeRange, condition: Condition, *, group_by: str = "NULL", table: str = "spending"
) -> dict[Any, UsageSum]:
    """Return the usage in `time_range`, exact to the model call, by the value of the SQL expression `group_by`.

    `table` has the columns of `spending`. A group with no usage in the range is omitted.
    """
    sql, parameters = condition
    divided_slots = {get_slot_start(boundary) for boundary in time_range.boundaries if boundary % SLOT_SECONDS}
    is_in_complete_slots = _build_range_condition("at", time_range)
    # Negating twice rounds `since` up to the next slot.
    complete_slots = {"since": -get_slot_start(-time_range.since), "until": get_slot_start(time_range.until)}
    rows = db.execute(
        f"""SELECT {group_by}, sum(runs), sum(tokens), sum(nano_credits), sum(milli_premium), min(at), max(at)
        FROM {table} WHERE {sql} AND {is_in_complete_slots} {"" if group_by == "NULL" else "GROUP BY 1"}""",
        {**parameters, **complete_slots},
    )
    sums = {key: UsageSum(*values) for key, *values in rows if values[0] is not None}
    for slot_start in divided_slots:
        for row in db.execute(
            f"SELECT {group_by}, * FROM {table} WHERE {sql} AND at >= :since AND at < :until",
            {**parameters, "since": slot_start, "until": slot_start + SLOT_SECONDS},
        ):
            usage = _clip_usage(row, time_range)
            if usage.runs or usage.tokens or usage.nano_credits or usage.milli_premium:
                sums[row[0]] = usage.add_sum(sums.get(row[0], UsageSum()))
    return sums


def sum_work(db: Connection, time_range: TimeRange, condition: Condition) -> dict[str, WorkSum]:
    """Return the time worked and the tool calls in `time_range`, by agent key."""
    sql, parameters = condition
    parameters = {**parameters, **time_range._asdict()}
    is_started_in_range = _build_range_condition("started_at", time_range)
    sums: dict[str, WorkSum] = defaultdict(WorkSum)
    for agent_key, *values in db.execute(
        f"""SELECT who, sum(seconds), sum(tool_calls), max(started_at) FROM runs
        WHERE {sql} AND {is_started_in_range} GROUP BY 1""",
        parameters,
    ):
        sums[agent_key] = WorkSum(*values)
    # A run that spans `since` adds what it did from then on, and one that spans `until` subtracts that.
    for boundary in time_range.boundaries:
        sign = 1 if boundary == time_range.since else -1
        for row in db.execute(
            f"""SELECT * FROM runs
            WHERE started_at < :boundary AND last_active_at >= :boundary AND activity IS NOT NULL AND {sql}""",
            {**parameters, "boundary": boundary},
        ):
            seconds, tool_calls = _clip_work(row, TimeRange(boundary))
            started_at = row["started_at"] if sign > 0 else 0
            sums[row["who"]] = sums[row["who"]].add_sum(WorkSum(sign * seconds, sign * tool_calls, started_at))
    return dict(sums)


def is_boundary_in_estimated_interval(db: Connection, time_range: TimeRange, condition: Condition) -> bool:
    """Return whether a boundary of `time_range` is inside an interval in which the times of usage are estimated."""
    sql, parameters = condition
    query = f"""SELECT 1 FROM spending INDEXED BY estimated_spending
        WHERE estimated_until >= :boundary AND estimated_from < :boundary AND {sql}"""
    return any(db.execute(query, {**parameters, "boundary": boundary}).fetchone() for boundary in time_range.boundaries)


def _build_range_condition(column: str, time_range: TimeRange) -> str:
    """Return SQL with the parameters `since` and `until`. It omits an unset one, which would select a slow index."""
    since = f"{column} >= :since" if time_range.since else "TRUE"
    return f"{since} AND {column} < :until" if time_range.until < inf else since


def _clip_usage(row: sqlite3.Row, time_range: TimeRange) -> UsageSum:
    """Return the part of a row of `spending` that is in `time_range`."""
    calls = unpack_calls(row["calls"], row["at"])
    starts_in_range = time_range.includes_timestamp(row["at"])
    amounts = []
    for measure, column in enumerate(_MEASURE_COLUMNS):
        # The calls are weights: a row has less than their sum if another row already counts a part of it.
        if total := sum(call[measure] for call in calls.values()):
            before_since, before_until = (
                sum(call[measure] for time, call in calls.items() if time < boundary) for boundary in time_range
            )
            amounts.append(row[column] * before_until // total - row[column] * before_since // total)
        else:
            amounts.append(row[column] if starts_in_range else 0)
    tokens, nano_credits, milli_premium = amounts
    at = min(filter(time_range.includes_timestamp, (row["at"], *calls)), default=row["at"])
    return UsageSum(row["runs"] if starts_in_range else 0, tokens, nano_credits, milli_premium, at, at)


def _clip_work(row: sqlite3.Row, time_range: TimeRange) -> tuple[float, int]:
    """Return the seconds and the tool calls of a row of `runs` that are in `time_range`."""
    periods, tool_call_times = unpack_activity(row["activity"], row["started_at"])
    total_seconds = sum(end - start for start, end in periods)
    seconds_in_range = sum(time_range.measure_overlap(*period) for period in periods)
    # The periods are weights: `seconds` also has the time that was worked while the clock was set back.
    seconds = row["seconds"] * seconds_in_range / total_seconds if total_seconds else 0
    return seconds, sum(map(time_range.includes_timestamp, tool_call_times))
