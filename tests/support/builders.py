"""Builders for event sequences, in the shapes that Copilot CLI emits.

A run is identified by the id of the tool call that spawned it: the run of call "a" has the instance id "instance-a".
The parameter `run_id` is that call id, or None for the main agent. Extra keywords are added to the event's data.
"""

import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

Event = dict[str, Any]
AGENT_DESCRIPTION = "A built-in agent for work of many steps."


@dataclass
class Case:
    """An acceptance case: a log, a project, and the expected state after the log's last event.

    `cards` maps the toolCallId that spawned each visible card to its expected fields; no other card may be visible.
    `session` and `squad` hold expected fields of the session, with dots for nesting. A field written `name~` must
    contain the text, `name<` be below the number, and `name#` have that length. `files` replaces the sample project's
    team, and `extra` adds files to the project. `members` is the complete active roster, as name to role. `warns` has
    one line for each expected warning.
    """

    name: str
    events: list[Event] | bytes = field(default_factory=list)
    cards: dict[str, dict[str, Any]] = field(default_factory=dict)
    policy: str = "instance"
    files: dict[str, str | bytes] | None = None
    extra: dict[str, str | bytes] = field(default_factory=dict)
    cwd: str = "."
    squad: dict[str, Any] = field(default_factory=dict)
    members: dict[str, str] | None = None
    warns: str = ""
    session: dict[str, Any] = field(default_factory=dict)


def make_event(event_type: str, run_id: str | None = None, /, **data: Any) -> Event:
    """Return an event of `event_type` from the run `run_id`."""
    return {"type": event_type, "data": data} | ({"agentId": f"instance-{run_id}"} if run_id else {})


def make_pause(seconds: float) -> Event:
    """Return a marker that makes `encode_log` advance its clock by `seconds`. It is not written to the log."""
    return {"pause": seconds}


def make_spawn(
    call_id: str,
    name: str | None = None,
    description: str | None = None,
    prompt: str = "Go.",
    tool: str = "task",
    spawned_by: str | None = None,
    mode: str = "background",
    **extra: Any,
) -> Event:
    """Return the tool call that spawns a run. `spawned_by` is the parent run. An argument of None is omitted."""
    candidates = {"name": name, "description": description, "prompt": prompt, "mode": mode} | extra
    arguments = {key: value for key, value in candidates.items() if value is not None}
    return make_event("tool.execution_start", spawned_by, toolCallId=call_id, toolName=tool, arguments=arguments)


def make_run_started(call_id: str, name: str = "general-purpose", display_name: str = "General Purpose Agent") -> Event:
    """Return the `subagent.started` event of the run that `call_id` spawned."""
    return make_event(
        "subagent.started",
        call_id,
        toolCallId=call_id,
        agentName=name,
        agentDisplayName=display_name,
        agentDescription=AGENT_DESCRIPTION,
    )


def make_run(call_id: str, name: str | None = None, description: str | None = None, **extra: Any) -> list[Event]:
    """Return a spawn call and the start of its run. Extra keywords go to `make_spawn`."""
    return [make_spawn(call_id, name, description, **extra), make_run_started(call_id)]


def make_run_completed(call_id: str, **extra: Any) -> Event:
    """Return the `subagent.completed` event of the run that `call_id` spawned."""
    return make_event(
        "subagent.completed",
        call_id,
        toolCallId=call_id,
        agentName="general-purpose",
        agentDisplayName="General Purpose Agent",
        **extra,
    )


def make_agent_selected(name: str, run_id: str | None = None) -> Event:
    """Return the event that selects the custom agent `name`."""
    return make_event("subagent.selected", run_id, agentName=name, agentDisplayName=name, tools=None)


def make_tool_started(run_id: str | None, call_id: str, tool_name: str, /, **arguments: Any) -> Event:
    """Return the start of a call of `tool_name` with `arguments`."""
    return make_event("tool.execution_start", run_id, toolCallId=call_id, toolName=tool_name, arguments=arguments)


def make_tool_completed(run_id: str | None, call_id: str, success: bool = True) -> Event:
    """Return the end of the tool call `call_id`."""
    result_fields = {"result": {"content": "ok"}} if success else {"error": {"message": "no good"}}
    return make_event("tool.execution_complete", run_id, toolCallId=call_id, success=success, **result_fields)


def make_turn_start(run_id: str | None = None) -> Event:
    """Return the start of a turn."""
    return make_event("assistant.turn_start", run_id, turnId="0")


def make_reply(run_id: str, text: str) -> Event:
    """Return an assistant message that requests no tools."""
    return make_event("assistant.message", run_id, messageId="m", content=text, toolRequests=[])


def make_prompt(run_id: str | None, text: str) -> Event:
    """Return a user message."""
    return make_event("user.message", run_id, content=text)


def make_permission_request(run_id: str | None, request_id: str, command: str) -> Event:
    """Return a request for permission to run the shell command `command`."""
    permission_request = {"kind": "shell", "fullCommandText": command}
    return make_event("permission.requested", run_id, requestId=request_id, permissionRequest=permission_request)


def make_session_start(cwd: object = "/home/dev/nautilus", session: str = "session", version: str = "1.0.102") -> Event:
    """Return the first event of a session, as Copilot CLI `version` writes it."""
    return make_event("session.start", sessionId=session, copilotVersion=version, context={"cwd": str(cwd)})


def make_metrics(tokens: int, credits: float = 0) -> dict[str, Any]:
    """Return usage in the shape of `session.shutdown`, for the session or for one agent."""
    usage = {"inputTokens": tokens - 100, "outputTokens": 100, "cacheReadTokens": 500}
    return {"totalNanoAiu": credits * 1e9, "modelMetrics": {"model-a": {"usage": usage, "totalNanoAiu": credits * 1e9}}}


def make_shutdown(tokens: int, credits: float = 0, **extra: Any) -> Event:
    """Return the `session.shutdown` event, with the session's total usage."""
    return make_event("session.shutdown", shutdownType="routine", **make_metrics(tokens, credits), **extra)


def make_call_usage(tokens: int, credits: float) -> dict[str, Any]:
    """Return the usage of one model call."""
    return {
        "model": "model-a",
        "inputTokens": tokens - 100,
        "outputTokens": 100,
        "copilotUsage": {"totalNanoAiu": credits * 1e9},
    }


def make_shell_call(
    run_id: str | None, call_id: str, command: str, exit_code: int = 0, output: str = "…"
) -> list[Event]:
    """Return the start and the end of a bash call."""
    return [
        make_tool_started(run_id, call_id, "bash", command=command),
        make_event(
            "tool.execution_complete",
            run_id,
            toolCallId=call_id,
            success=True,
            result={"content": output},
            shellExecution={"exitCode": exit_code},
        ),
    ]


def make_file_write(run_id: str | None, path: str) -> list[Event]:
    """Return the start and the end of a successful edit of `path`, without a diff."""
    return [make_tool_started(run_id, f"write {path}", "edit", path=path), make_tool_completed(run_id, f"write {path}")]


def make_file_edit(run_id: str | None, call_id: str, path: str, hunks: str, **arguments: Any) -> list[Event]:
    """Return the start and the end of an edit of `path`, whose diff has `hunks`."""
    result = {"content": "ok", "detailedContent": f"\ndiff --git a/{path} b/{path}\n--- a\n+++ b\n{hunks}"}
    return [
        make_tool_started(run_id, call_id, "edit", path=path, **arguments),
        make_event("tool.execution_complete", run_id, toolCallId=call_id, fileEdits=[{"path": path}], result=result),
    ]


def make_failing_calls(run_id: str | None, command: str, count: int = 5) -> list[Event]:
    """Return `count` bash calls of `command` that each exit with status 1."""
    return [event for index in range(count) for event in make_shell_call(run_id, f"try {index}", command, 1)]


def make_squad_prompt(name: str, request: str) -> str:
    """Return a spawn prompt in Squad's format, with a long charter before `request`."""
    charter = "\n".join(f"- Task: rule {index} of the charter." for index in range(200))
    return (
        f"You are {name}, the Dev on this project.\n\nYOUR CHARTER:\n{charter}\n\nTEAM ROOT: /home/dev/nautilus\n\n"
        f'The user says: "{request}"\n\nDo the work. Respond as {name}.\n\nAFTER work:\n1. Write it down.'
    )


def encode_recent_events(*events: Event, seconds_ago: float = 0) -> bytes:
    """Encode `events` as JSON Lines, with random ids and a timestamp `seconds_ago` before now."""
    timestamp = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat(timespec="milliseconds")[:-6] + "Z"
    stamped_events = (event | {"id": str(uuid.uuid4()), "timestamp": timestamp} for event in events)
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in stamped_events).encode()


def encode_log(events: list[Event], first_index: int = 0) -> bytes:
    """Encode `events` as JSON Lines, 100 ms apart from a fixed date. `first_index` offsets the ids and the clock."""
    current_time, lines = datetime(2026, 12, 1, 9, tzinfo=UTC) + timedelta(seconds=first_index), []
    for index, event in enumerate(events, first_index):
        current_time += timedelta(seconds=event.get("pause", 0.1))
        if "pause" not in event:
            envelope = {"id": f"event-{index}", "timestamp": current_time.isoformat(timespec="milliseconds")[:-6] + "Z"}
            lines.append(json.dumps(event | envelope | {"parentId": None}, ensure_ascii=False, separators=(",", ":")))
    return "".join(line + "\n" for line in lines).encode()


def make_team_file(*rows: str, heading: str = "## Members", columns: str = "Name | Role") -> str:
    """Return the text of a `team.md` with one table of `rows`, such as "Aouda | Frontend Dev"."""
    separator = "|".join("---" for _ in columns.split("|"))
    return f"# Team\n\n{heading}\n\n| {columns} |\n|{separator}|\n" + "".join(f"| {row} |\n" for row in rows)


def make_expected_card(name: str, role: str | None, **extra: Any) -> dict[str, Any]:
    """Return the expected fields of a card, for `Case.cards`."""
    return {"displayName": name, "role": role} | extra


NEMO, AOUDA = make_expected_card("Captain Nemo", "Lead"), make_expected_card("Aouda", "Frontend Dev")
NED, FOGG = make_expected_card("Ned Land", "Backend Dev"), make_expected_card("Phileas Fogg", "Tester")
SCRIBE, GENERIC = make_expected_card("Scribe", "Session Logger"), make_expected_card("General Purpose Agent", None)
COORDINATOR = [make_agent_selected("Squad"), make_turn_start()]


# Built from parts, so that no secret scanner takes this file for a leak.
RANDOM_TEXT = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
