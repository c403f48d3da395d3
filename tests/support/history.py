"""Writing logs and repositories for the history, and reading its totals."""

import subprocess
from pathlib import Path
from typing import get_args

from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.history.history_view import build_history_view
from avatar_bridge.storage.history.history_writer import save_session
from tests.support.builders import encode_log, make_call_usage, make_event
from tests.support.engine import build_stage, decode_events


def make_logged_call(run_id, tokens, credits=0, **usage_fields):
    """Return the log's record of a model call by `run_id`, or by the main agent if that is None."""
    return make_event("session.usage_record", run_id, usage=make_call_usage(tokens, credits) | usage_fields)


def serve_events(environment, content):
    """Pass the encoded events `content` to `serve`, which records them as live events without a log."""
    server = environment.start_server("serve")
    server.feed(content)
    server.shut_down()


def build_log(events_by_minute):
    """Return a log with each list of events at its minute after 09:00, 100 ms apart."""
    return b"".join(encode_log(events, round(minute * 60)) for minute, events in events_by_minute.items())


def save_log(db, events_by_minute):
    """Write the sessions of `build_log(events_by_minute)` to the history."""
    stage = build_stage()
    stage.apply(decode_events(build_log(events_by_minute)))
    for record in stage.queries.build_session_records("unnamed"):
        save_session(db, record, Path("events.jsonl"))


def query_checked_total(db, history_filter):
    """Return the total, after checking that every grouping and the page agree with it."""
    total = history_queries.query_total(db, history_filter, history_queries.query_agents(db, history_filter))
    groupings = [history_queries.query_groups(db, history_filter, by) for by in get_args(history_queries.Grouping)]
    for by in ("agent", "model"):
        view = build_history_view(db, history_filter, by)
        assert view["total"] == total
        groupings.append([part for day in view["days"] for part in day["parts"]])
    for rows in groupings:
        assert history_queries.sum_rows(rows) | {"partial": total["partial"]} == total
    return total


def count_runs_by_agent(environment, *options, cwd=None):
    """Return the number of runs that `history` with `options` shows for each display name."""
    agents = environment.run_json("history", *options, cwd=cwd)["agents"]
    return {agent["displayName"]: agent["runs"] for agent in agents}


def run_git(directory, *arguments):
    """Run git in `directory`, and return its output."""
    command = ["git", "-c", "user.name=Ned", "-c", "user.email=ned@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout.strip()


def create_first_commit(project):
    """Make `project` a repository with one commit of all its files, and return that commit's hash."""
    run_git(project, "init", "-q")
    run_git(project, "add", "-A")
    run_git(project, "commit", "-qm", f"Begin {project.name}")
    return run_git(project, "rev-parse", "HEAD")
