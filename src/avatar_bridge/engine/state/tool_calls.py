"""The one tracker of tool calls, which both the cards and the transcript use.

Each run has a `ToolCallTracker`, and so has each transcript. The tracker alone decides a call's subject, outcome and
failure. Its users add the rest: `handlers/tools.py` applies a call's effects to the session and retains the call, and
`review/transcript.py` adds log positions and diffs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from avatar_bridge.common.containers import insert_bounded
from avatar_bridge.common.ids import CallId
from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot.events import ToolCompleted, ToolStarted
from avatar_bridge.copilot.tool_results import (
    get_background_shell_id,
    get_exit_status,
    get_failure_reason,
    get_tool_output,
)
from avatar_bridge.copilot.tools import Tool, ToolKind, get_target_files
from avatar_bridge.schema.enums import Activity, CallOutcome
from avatar_bridge.squad.decisions import Decision

MAX_SUBJECT_LENGTH = 600
_MAX_SUBJECT_FILES = 20
_MAX_BACKGROUND_COMMANDS = 256
_MAX_FAILURE_LENGTH = 400
_OUTPUT_SCAN_LENGTH = 2000
_OUTPUT_TAIL_LINE_COUNT = 3
_MAX_OUTPUT_TAIL_LENGTH = 300

CallSubject = str | tuple[str, ...] | None  # a tuple holds the files of a patch that changes several


class PendingEffects(Struct, frozen=True, gc=False):
    """What a call is about to change. `handlers/effects.py` applies it when the call completes."""

    files: Sequence[str] = ()
    command: str | None = None  # the untruncated command line
    decisions: Sequence[Decision] = ()
    checklist: str | None = None  # the todos that it sets


class ToolCall(Struct, gc=False, eq=False):
    """One call of a tool, or several short calls that `retention.py` has merged."""

    tool_name: str
    kind: ToolKind
    activity: Activity
    subject: CallSubject  # the file, command, query or agent that it works on
    started_at: float
    number: int  # among the calls of its run, from 1
    server_name: str | None = None  # the MCP server that provides the tool
    outcome: CallOutcome = "open"
    ended_at: float = 0
    failure: str | None = None  # the reason, if `outcome` is "failed"
    exit_status: int | None = None  # of the command that it ran or read, once known
    shell_id: str | None = None  # the background shell that it started, reads or stops
    effects: PendingEffects | None = None  # only while it is open
    merged_count: int = 1
    has_mixed_activities: bool = False  # the merged calls differ in `activity`


class _BackgroundCommand(NamedTuple):
    call: ToolCall
    subject: CallSubject  # a copy, because merging clears the subject of `call`


class ToolCallTracker:
    """Pairs the starts of one agent's tool calls with their ends, and follows its background commands."""

    __slots__ = ("_background_commands", "call_count", "open_calls")

    def __init__(self) -> None:
        self.call_count = 0
        self.open_calls: dict[CallId | None, ToolCall] = {}  # in order of start
        self._background_commands: dict[str, _BackgroundCommand] = {}  # by shell id

    def start_call(
        self, data: ToolStarted.Data, tool: Tool, arguments: dict[str, Any], subject: str | None, timestamp: float
    ) -> ToolCall:
        """Open and return the call that `data` starts. `parse_tool_call` gives `tool`, `arguments` and `subject`."""
        self.call_count += 1
        call = ToolCall(
            data.tool_name,
            tool.kind,
            tool.activity,
            subject and subject[:MAX_SUBJECT_LENGTH],
            timestamp,
            self.call_count,
            data.mcp_server_name,
        )
        if not subject:
            self._derive_subject(call, arguments)
        self.open_calls[data.tool_call_id] = call
        return call

    def complete_call(self, data: ToolCompleted.Data, timestamp: float) -> ToolCall | None:
        """Close and return the call that `data` completes, or return None if it is not open.

        A call that reads a non-zero exit status from a background shell also fails the call that started the command.
        """
        call = self.open_calls.pop(data.tool_call_id, None)
        if call is None:
            return None
        call.ended_at = timestamp
        if not data.success:
            call.failure = get_failure_reason(data, is_shell_tool=False)
        elif call.kind in ("shell", "shell reader"):
            self._read_command_result(call, data)
        call.outcome = "failed" if call.failure else "ok"
        return call

    def abandon_call(self, call_id: CallId | None) -> ToolCall:
        """Close and return the open call `call_id`, which will never complete. It gets no duration."""
        call = self.open_calls.pop(call_id)
        call.outcome = "unfinished"
        call.ended_at = call.started_at
        return call

    def interrupt_open_calls(self, timestamp: float) -> None:
        """Mark the open calls as unfinished, because their agent stopped at `timestamp`. They can still complete."""
        for call in self.open_calls.values():
            call.outcome = "unfinished"
            call.ended_at = timestamp

    def detach_open_calls(self) -> dict[CallId | None, ToolCall]:
        """Stop tracking the open calls, and return them."""
        calls = self.open_calls
        self.open_calls = {}
        return calls

    def reopen_calls(self, calls: dict[CallId | None, ToolCall]) -> None:
        """Track the detached `calls` again, because their agent had not stopped."""
        self.open_calls = calls
        for call in calls.values():
            call.outcome = "open"
            call.ended_at = 0

    def _derive_subject(self, call: ToolCall, arguments: dict[str, Any]) -> None:
        """Set the subject of a `call` that has none in one argument: a patch's files, or a shell's command."""
        if call.activity == "writing":
            paths = [path[:MAX_SUBJECT_LENGTH] for path in get_target_files(None, arguments)[:_MAX_SUBJECT_FILES]]
            call.subject = tuple(paths) if len(paths) > 1 else next(iter(paths), None)
        elif call.kind in ("shell reader", "shell stopper"):
            call.shell_id = truncate_line(arguments.get("shellId"))
            if call.kind == "shell reader" and (command := self._background_commands.get(call.shell_id or "")):
                call.subject = command.subject

    def _read_command_result(self, call: ToolCall, data: ToolCompleted.Data) -> None:
        """Set the exit status of `call`. Copilot reports a command that fails as a call that succeeds."""
        call.exit_status = get_exit_status(data)
        if call.exit_status:
            reason = f"{get_failure_reason(data, is_shell_tool=True)}{_format_output_tail(get_tool_output(data))}"
            call.failure = truncate_line(reason, _MAX_FAILURE_LENGTH)
            if command := self._background_commands.get(call.shell_id or ""):
                command.call.outcome = "failed"
                command.call.failure = call.failure
        elif call.exit_status is None and call.kind == "shell" and (shell_id := get_background_shell_id(data)):
            call.shell_id = shell_id
            command = _BackgroundCommand(call, call.subject)
            insert_bounded(self._background_commands, shell_id, command, _MAX_BACKGROUND_COMMANDS)


def _format_output_tail(output: str) -> str:
    """Return ": " and the last lines of a command's `output`, which usually state why it failed; or "" if none."""
    masked_output = mask_secrets(output[-_OUTPUT_SCAN_LENGTH:])  # before truncation, which could split a credential
    lines = [line.strip() for line in masked_output.split("\n") if line.strip()]
    if lines and lines[-1].startswith("<"):  # Copilot appends a status line in angle brackets
        lines.pop()
    tail = " ↵ ".join(lines[-_OUTPUT_TAIL_LINE_COUNT:])[-_MAX_OUTPUT_TAIL_LENGTH:]
    return f": {tail}" if tail else ""
