"""The columns of `history`, defined once for the terminal and for CSV."""

from collections.abc import Callable, Iterator
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from avatar_bridge.common.formatting import format_duration, format_local_time, format_outcome
from avatar_bridge.storage.history.history_queries import OUTCOMES, Row

_SESSION_ID_PREFIX_LENGTH = 8


class Column(NamedTuple):
    """One column. Without a `title` it appears only in CSV, and without a `csv_header` only in the terminal."""

    csv_header: str | None
    title: str | None
    get_value: Callable[[Row], Any]
    format_value: Callable[[Any], object] = lambda value: value  # applied only in the terminal


class Table(NamedTuple):
    """Rows of the history and their columns. Only the terminal shows `total`, as a last row."""

    columns: list[Column]
    rows: list[Row]
    total: Row | None = None

    @property
    def csv_headers(self) -> list[str]:
        """The header row for CSV."""
        return [column.csv_header for column in self.columns if column.csv_header]

    @property
    def titles(self) -> list[str]:
        """The header row for the terminal."""
        return [column.title for column in self._select_terminal_columns() if column.title]

    def iterate_csv_rows(self) -> Iterator[list[object]]:
        """Yield each row's unformatted values, in the order of `csv_headers`."""
        for row in self.rows:
            yield [column.get_value(row) for column in self.columns if column.csv_header]

    def iterate_terminal_rows(self) -> Iterator[list[object]]:
        """Yield each row's formatted values in the order of `titles`, and then the total."""
        columns = self._select_terminal_columns()
        for row in self.rows:
            yield [column.format_value(column.get_value(row)) for column in columns]
        if self.total:
            yield [
                "Total",
                *(column.get_value(self.total) if column in _SUMMED_COLUMNS else "" for column in columns[1:]),
            ]

    def _select_terminal_columns(self) -> list[Column]:
        has_premium_requests = any(row.get("premiumRequests") for row in self.rows)
        return [
            column
            for column in self.columns
            if column.title and (has_premium_requests or column is not _PREMIUM_COLUMN)
        ]


def _create_field_column(
    field_name: str, title: str | None = None, format_value: Callable[[Any], object] = lambda value: value
) -> Column:
    return Column(field_name, title, lambda row: row.get(field_name), format_value)


def _create_time_column(field_name: str, title: str) -> Column:
    return Column(field_name, title, lambda row: row.get(field_name) and format_local_time(row[field_name]))


def _create_outcome_count_column(status: str) -> Column:
    return Column(format_outcome(status), None, lambda row: row["outcomes"][status])


_RUN_COUNT_COLUMN = _create_field_column("runs", "RUNS")
_PREMIUM_COLUMN = _create_field_column("premiumRequests", "PREMIUM")
_COST_COLUMNS = [_create_field_column("tokens", "TOKENS"), _create_field_column("credits", "CREDITS")]
_SUMMED_COLUMNS = [_RUN_COUNT_COLUMN, *_COST_COLUMNS, _PREMIUM_COLUMN]
_WORK_COLUMNS = [_create_field_column("seconds", "TIME", format_duration), _create_field_column("toolCalls", "TOOLS")]


def build_agents_table(agents: list[Row], total: Row) -> Table:
    """Return the table with one row for each of `agents`."""
    has_several_projects = len({agent["project"] for agent in agents} - {None}) > 1
    columns = [
        Column(None, "AGENT", _format_agent_name),
        Column("agent", None, lambda row: row["displayName"]),
        _create_field_column("project", "PROJECT" if has_several_projects else None, _get_directory_name),
        _create_field_column("agentUuid"),
        _create_field_column("kind"),
        _RUN_COUNT_COLUMN,
        Column(None, "OUTCOMES", _format_outcome_counts),
        *map(_create_outcome_count_column, OUTCOMES),
        *_WORK_COLUMNS,
        *_COST_COLUMNS,
        _PREMIUM_COLUMN,
        _create_time_column("lastStartedAt", "LAST"),
    ]
    return Table(columns, agents, total)


def build_groups_table(groups: list[Row], total: Row, group_by: str) -> Table:
    """Return the table with one row for each of `groups`. `group_by` is the value of `--by`."""
    columns = [Column(group_by, group_by.upper(), lambda row: row["key"]), *_SUMMED_COLUMNS]
    if group_by == "session":
        columns += [
            _create_time_column("startedAt", "STARTED"),
            _create_field_column("project", "PROJECT", _get_directory_name),
            _create_field_column("branch"),
            _create_field_column("title", "TITLE"),
        ]
    return Table(columns, groups, total)


def build_runs_table(runs: list[Row]) -> Table:
    """Return the table with one row for each of `runs`."""
    columns = [
        _create_time_column("startedAt", "STARTED"),
        Column("agent", "AGENT", lambda row: row["displayName"]),
        Column("outcome", None, _format_run_outcome),
        Column(None, "OUTCOME", _format_run_outcome_with_rewind),
        _create_field_column("rewound"),
        _create_field_column("model", "MODEL"),
        *_WORK_COLUMNS,
        *_COST_COLUMNS,
        _create_field_column("project"),
        _create_field_column("sessionId", "SESSION", lambda session_id: (session_id or "")[:_SESSION_ID_PREFIX_LENGTH]),
        _create_field_column("task", "TASK"),
    ]
    return Table(columns, runs)


def _get_directory_name(path: str | None) -> str:
    return PureWindowsPath(path or "").name  # it accepts both kinds of separator


def _format_agent_name(agent: Row) -> str:
    return f"{agent['displayName']} (main agent)" if agent["kind"] == "main" else str(agent["displayName"])


def _format_outcome_counts(agent: Row) -> str:
    return ", ".join(f"{count:,} {format_outcome(status)}" for status, count in agent["outcomes"].items() if count)


def _format_run_outcome(run: Row) -> str | None:
    return None if run["kind"] == "main" else format_outcome(run["status"])


def _format_run_outcome_with_rewind(run: Row) -> str | None:
    outcome = _format_run_outcome(run)
    return f"{outcome}, rewound" if run["rewound"] else outcome
