"""The data of the web page's history view."""

from typing import Literal, cast

from avatar_bridge.schema.history import HistoryView
from avatar_bridge.storage.database import Connection
from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.history.history_queries import OUTCOMES, UNKNOWN_KEY, HistoryFilter, Row

_MAX_LISTED_RUNS = 10
_OTHER_AGENTS_NAME = "Other agents"
# Runs that belong to no member can have thousands of labels, so they form one group.
_AGENT_GROUP_EXPRESSION = f"iif(who GLOB 'label:*', 'label:{_OTHER_AGENTS_NAME}', who)"


def build_history_view(
    db: Connection, history_filter: HistoryFilter, group_by: Literal["agent", "model"]
) -> HistoryView:
    """Return the total, the days grouped `group_by`, the agents and the top runs that match `history_filter`."""
    days = list(
        history_queries.query_days(db, history_filter, _AGENT_GROUP_EXPRESSION if group_by == "agent" else "model")
    )
    rows = history_queries.query_agents(db, history_filter)
    agent_rows = [row for row in rows if row["kind"] != "other"]
    keys = {key for _, sums in days for key in sums} if group_by == "agent" else set()
    names = history_queries.query_agent_names(db, keys)  # agents with one name in several projects share a color
    unique_names = history_queries.query_agent_names(
        db, {row["agentUuid"] for row in agent_rows if row["agentUuid"]}, disambiguate=True
    )
    for row in agent_rows:
        done_count, agent_id = row["outcomes"]["done"], row["agentUuid"]
        row["typicalSeconds"] = (
            history_queries.query_median_seconds(db, history_filter, agent_id, done_count)
            if agent_id and done_count
            else None
        )
        row["displayName"] = unique_names.get(agent_id, row["displayName"])
    if other_rows := [row for row in rows if row["kind"] == "other"]:
        agent_rows.insert(sum(row["kind"] == "member" for row in agent_rows), _merge_other_rows(other_rows))
    view = {
        "total": history_queries.query_total(db, history_filter, rows),
        "days": [
            {
                "day": day,
                "parts": [
                    {"key": names.get(key, key) or UNKNOWN_KEY, **history_queries.build_usage_fields(usage_sum)}
                    for key, usage_sum in sums.items()
                ],
            }
            for day, sums in days
        ],
        "agents": agent_rows,
        "runs": history_queries.query_runs(
            db, history_filter, order_by_cost=not history_filter.agent_keys, limit=_MAX_LISTED_RUNS
        ),
        "projects": [
            row[0]
            for row in db.execute(
                "SELECT project FROM sessions UNION SELECT path FROM projects WHERE goes_to IS NULL ORDER BY 1"
            )
        ],
    }
    return cast(HistoryView, view)


def _merge_other_rows(rows: list[Row]) -> Row:
    """Return one row with the sums of `rows`, which belong to no member."""
    return {
        **rows[0],
        **history_queries.sum_rows(rows),
        **{name: sum(row[name] for row in rows) for name in ("seconds", "toolCalls")},
        "displayName": _OTHER_AGENTS_NAME,
        "outcomes": {outcome: sum(row["outcomes"][outcome] for row in rows) for outcome in OUTCOMES},
        "typicalSeconds": None,
        "lastStartedAt": max(row["lastStartedAt"] for row in rows),
    }
