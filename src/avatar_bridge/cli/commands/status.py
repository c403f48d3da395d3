"""`status`: which agents need the user. Shell prompts run it, so it imports little."""

import json
from argparse import Namespace
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any

from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.server.client import SidecarNotRunningError, connect_to_sidecar
from avatar_bridge.server.crash_reports import load_crashed_sessions

_MAX_LISTED_NAMES = 2

type _JsonObject = dict[str, Any]  # a session is a `LogEntry` of the protocol, and a need is a `Need`


def run_status(args: Namespace) -> None:
    """Print one line that summarizes the live and the crashed sessions. Raises BridgeError if the sidecar hangs."""
    try:
        with connect_to_sidecar({"type": "status"}) as (_, reply, _):
            sessions = reply["logs"]
            crashed_sessions = reply["crashed"]
            idle_text = "No live session"
    except SidecarNotRunningError:
        sessions = []
        crashed_sessions = load_crashed_sessions()
        idle_text = "avatar-bridge is not running"
    if args.json:
        print(json.dumps({"logs": sessions, "crashed": crashed_sessions}))
        return
    line = _format_summary(sessions, crashed_sessions) if sessions or crashed_sessions else idle_text
    print(replace_control_characters(line).replace("#", "♯"))  # tmux would expand "#" as a format


def _format_summary(sessions: list[_JsonObject], crashed_sessions: list[_JsonObject]) -> str:
    parts = []
    if names := [_format_name("Copilot", session) for session in sessions if session["state"] == "silent"]:
        parts.append(_format_clause(names, "is not responding", "are not responding"))
    if names := _list_agent_names(sessions, lambda need: need["kind"] in ("request", "failure")):
        parts.append(_format_clause(names, "needs you", "need you"))
    # Only the page knows which trouble the user has seen, so the trouble of an ended run is omitted here.
    if names := _list_agent_names(
        sessions, lambda need: need["kind"] == "trouble" and need["who"]["status"] == "working"
    ):
        parts.append(_format_clause(names, "is in trouble", "are in trouble"))
    if names := _list_agent_names(crashed_sessions, lambda _: True):
        parts.append(_format_clause(names, "crashed", "crashed"))
    if not parts:
        parts.append("Nobody needs you")
    working_run_count = sum(session["working"] for session in sessions if session["state"] != "silent")
    working_main_agent_count = sum(session["state"] == "working" for session in sessions)
    if working_count := working_run_count + working_main_agent_count:
        parts.append(f"{working_count} at work")
    return "; ".join(parts)


def _list_agent_names(sessions: list[_JsonObject], is_included: Callable[[_JsonObject], bool]) -> list[str]:
    """Return one name for each run in `sessions` that has a need for which `is_included` is true."""
    names_by_run = {
        (session["logId"], need["who"]["instanceId"]): _format_name(need["who"]["name"], session)
        for session in sessions
        for need in session["needs"]
        if is_included(need)
    }
    return list(names_by_run.values())


def _format_clause(names: list[str], singular_predicate: str, plural_predicate: str) -> str:
    subject = ", ".join(names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        subject += f" and {len(names) - _MAX_LISTED_NAMES} more"
    return f"{subject} {singular_predicate if len(names) == 1 else plural_predicate}"


def _format_name(agent_name: str, session: _JsonObject) -> str:
    return f"{agent_name} ({PureWindowsPath(session['cwd'] or '?').name})"
