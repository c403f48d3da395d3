"""A range of time selects usage to the model call, and work to the second and the tool call."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from avatar_bridge.common.time_range import TimeRange
from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.history.history_queries import HistoryFilter
from avatar_bridge.storage.history.range_sums import sum_usage, sum_work
from avatar_bridge.storage.migrations import APPLICATION_ID, MIGRATIONS
from tests.support.builders import (
    make_call_usage,
    make_event,
    make_permission_request,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_shutdown,
    make_turn_start,
)
from tests.support.history import build_log, make_logged_call, query_checked_total, save_log

NINE_O_CLOCK = datetime(2026, 12, 1, 9, tzinfo=UTC).timestamp()


def build_filter_since(minute):
    return HistoryFilter(since=NINE_O_CLOCK + minute * 60)


CALL_EVENTS = {
    0: [make_session_start(), make_prompt(None, "Go.")],
    1: [make_logged_call(None, 1000, 1, cost=1, initiator="user"), *make_run("a", "aouda")],
    3: [make_logged_call("a", 2000, 2)],
    7: [make_logged_call("a", 4000, 4)],
    9: [make_logged_call(None, 8000, 8)],
    20: [make_logged_call("a", 16_000, 16)],
}


@pytest.mark.parametrize(
    ("minute", "credits", "run_count"), [(0.5, 31, 1), (2, 30, 0), (5, 28, 0), (8, 24, 0), (15, 16, 0), (21, 0, 0)]
)
def test_since_is_exact_to_the_model_call(db, minute, credits, run_count):
    save_log(db, CALL_EVENTS)
    assert query_checked_total(db, build_filter_since(minute)) == {
        "runs": run_count,
        "tokens": credits * 1000 or None,
        "credits": credits or None,
        "premiumRequests": run_count or None,
        "partial": False,
    }


@pytest.mark.parametrize(("seconds", "tokens"), [(420.1, 28_000), (420.101, 24_000)])
def test_since_includes_a_call_at_that_millisecond(db, seconds, tokens):
    save_log(db, CALL_EVENTS)
    assert query_checked_total(db, HistoryFilter(since=NINE_O_CLOCK + seconds))["tokens"] == tokens


@pytest.mark.parametrize(("since", "until", "tokens"), [(2, 8, 6000), (5, 21, 28_000), (0, 5, 3000), (5, 15, 12_000)])
def test_usage_is_summed_between_two_boundaries(db, since, until, tokens):
    save_log(db, CALL_EVENTS)
    time_range = TimeRange(NINE_O_CLOCK + since * 60, NINE_O_CLOCK + until * 60)
    assert sum_usage(db, time_range, ("TRUE", {}))[None].tokens == tokens


@pytest.mark.parametrize(
    ("minute", "tokens", "is_partial"), [(0.5, 3000, False), (5, 2500, True), (30, 2000, False), (42, 1000, True)]
)
def test_boundary_inside_an_estimated_interval_makes_the_total_partial(db, minute, tokens, is_partial):
    reply = make_reply(None, "Ok.")
    first_turn = {
        0: [make_session_start(version="1.0.78"), make_prompt(None, "Go.")],
        1: [reply],
        20: [reply, make_shutdown(1000)],
    }
    second_turn = {
        40: [make_event("session.resume"), make_prompt(None, "More."), reply],
        44: [reply, make_shutdown(3000)],
    }
    save_log(db, first_turn | second_turn)
    total = query_checked_total(db, build_filter_since(minute))
    assert (total["tokens"], total["partial"]) == (tokens, is_partial)


def test_live_calls_stay_exact_after_the_log_without_them_is_read(db):
    start = [make_session_start(version="1.0.78"), make_prompt(None, "Go.")]
    live_call = make_event("assistant.usage", **make_call_usage(1000, 1))
    save_log(db, {0: start, 1: [live_call], 7: [live_call]})
    save_log(db, {0: start, 8: [make_reply(None, "Ok.")]})
    assert query_checked_total(db, build_filter_since(5))["tokens"] == 1000


WORK_EVENTS = {
    0: [
        make_session_start(),
        make_prompt(None, "Go."),
        make_turn_start(),
        make_logged_call(None, 1000),
        *make_run("a", "aouda"),
        *make_shell_call(None, "m1", "ls"),
    ],
    2: make_shell_call("a", "a1", "ls"),
    6: [
        *make_shell_call("a", "a2", "ls"),
        *make_shell_call(None, "m2", "ls"),
        make_permission_request("a", "r", "make"),
    ],
    8: [make_event("permission.completed", "a", requestId="r")],
    9: [make_run_completed("a")],
    10: [make_reply(None, "Done.")],
    30: [make_prompt(None, "More."), make_turn_start(), *make_shell_call(None, "m3", "ls")],
    31: [make_reply(None, "Done.")],
}


@pytest.mark.parametrize(
    ("minute", "expected"),
    [
        (0, {"Aouda": (7, 2), "Copilot": (11, 4)}),
        (5, {"Aouda": (2, 1), "Copilot": (6, 2)}),
        (7, {"Aouda": (1, 0), "Copilot": (4, 1)}),
        (20, {"Copilot": (1, 1)}),
        (32, {}),
    ],
)
def test_time_and_tool_calls_count_from_the_boundary(db, minute, expected):
    save_log(db, WORK_EVENTS)
    rows = history_queries.query_agents(db, build_filter_since(minute))
    assert {row["displayName"]: (round(row["seconds"] / 60, 1), row["toolCalls"]) for row in rows} == expected


def test_work_is_summed_between_two_boundaries(db):
    save_log(db, WORK_EVENTS)
    work = sum_work(db, TimeRange(NINE_O_CLOCK + 300, NINE_O_CLOCK + 1200), ("kind = 'main'", {}))["main:Copilot"]
    assert (work.seconds, work.tool_calls) == (pytest.approx(300.1, abs=0.01), 1)


def test_format_2_is_read_again_or_partial_within_its_slot(environment):
    logs = [
        environment.write_log(
            build_log(
                {
                    0: [make_session_start(environment.project, name)],
                    1: [make_logged_call(None, 1000)],
                    7: [make_logged_call(None, 200)],
                }
            ),
            name,
        )
        for name in ("kept", "deleted")
    ]
    environment.run_command("history")
    environment.store_path.rename(current_path := environment.home / "current.sqlite3")
    with closing(sqlite3.connect(environment.store_path, isolation_level=None)) as old_db:
        old_db.executescript(";".join([*MIGRATIONS[0], *MIGRATIONS[1], "PRAGMA user_version = 2"]))
        old_db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        old_db.execute("ATTACH ? AS current", [str(current_path)])
        for table in ("logs", "sessions", "turns", "runs", "spending"):
            columns = ", ".join(row[1] for row in old_db.execute(f"PRAGMA main.table_info({table})"))
            old_db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM current.{table}")
    logs[1].unlink()
    totals = [environment.run_json("history", "--since", f"2026-12-01T{time}Z")["total"] for time in ("09:00", "09:05")]
    assert [(total["tokens"], total["partial"]) for total in totals] == [(2400, False), (200, True)]
