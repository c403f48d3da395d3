"""The transcript of one run: its messages, tool calls and changed files.

It stores only what a list shows. For a long text it stores the key of the event, which `reader.py` reads on demand.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from avatar_bridge.copilot import events
from avatar_bridge.copilot.clock import TimestampReader
from avatar_bridge.copilot.paths import get_relative_path, normalize_path
from avatar_bridge.copilot.tool_results import get_tool_output, is_background_notice, was_denied
from avatar_bridge.copilot.tools import parse_tool_call
from avatar_bridge.engine.state.tool_calls import ToolCall, ToolCallTracker
from avatar_bridge.engine.views.details import RunContext
from avatar_bridge.review.commits import GitActivityTracker
from avatar_bridge.review.diffs import build_file_diffs
from avatar_bridge.schema.review import MessageKind
from avatar_bridge.squad.prompts import find_assigned_work_tree

TRANSCRIPT_EVENT_TYPES = (
    events.UserMessage,
    events.AssistantMessage,
    events.TaskCompleted,
    events.ToolStarted,
    events.ToolCompleted,
    events.RunCompleted,
    events.RunFailed,
    events.Aborted,
)
FOLLOW_UP_TOOL = "write_agent"
_AGENT_ID = re.compile(r"agent_id: ([\w-]+)")
_AGENT_ID_SCAN_LENGTH = 200

EventKey = int  # the hash of an event's id, or of its line if it has no id


class Message(NamedTuple):
    """A prompt or a reply. Its text is in the event `event_key`."""

    kind: MessageKind
    timestamp: float
    event_key: EventKey


@dataclass(slots=True)
class LoggedCall:
    """A tool call, with the keys of the events that hold its arguments and its result."""

    call: ToolCall
    start_key: EventKey
    end_key: EventKey | None = None


@dataclass(slots=True)
class ChangedFile:
    """A file with the calls that edited it. A line count is None if it is unknown for one of the edits."""

    path: str
    calls: list[LoggedCall] = field(default_factory=list)
    added_line_count: int | None = 0
    removed_line_count: int | None = 0
    is_deleted: bool = False


class Transcript:
    """The transcript of the run that `context` identifies, built from its events in order."""

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.messages: list[Message] = []
        self.calls: list[LoggedCall] = []
        self.files: dict[str, ChangedFile] = {}  # by normalized path
        self.shell_call_count = 0  # without denied calls
        self.git = GitActivityTracker(context.cwd, context.git_root)
        self.has_start_event = False  # the events reach back to the run's spawn call
        self._clock = TimestampReader()
        self._call_tracker = ToolCallTracker()
        self._open_call_inputs: dict[int, tuple[dict[str, Any], str | None]] = {}  # arguments and subject, by number
        # A prompt or an answer can be in two events. These texts identify the duplicate.
        self._spawn_prompt: str | None = None
        self._last_answer: str | None = None
        self._follow_up_id: str | None = None  # the `agent_id` argument by which follow-up calls address this run

    def add_event(self, event: events.Event, key: EventKey) -> bool:
        """Add `event`, whose key is `key`, if it concerns this run. Return whether it does."""
        if (event.agent_id or event.data.parent_tool_call_id or "") != self.context.instance_id:
            return self._add_parent_event(event, key)
        if isinstance(event, events.RunCompleted | events.RunFailed) and not self.context.instance_id:
            return False  # old versions log the end of a run as an event of the main agent
        now = self._clock.read_time(event)
        match event:
            case events.UserMessage(data=prompt) if not (self.context.instance_id or prompt.starts_turn):
                self._add_reply("remark", prompt.content, now, key)  # Copilot or a skill wrote it
            case events.UserMessage(data=prompt):
                self._call_tracker.interrupt_open_calls(now)  # a prompt is delivered only when no call is running
                if self._spawn_prompt != prompt.content.strip():
                    self._add_prompt(prompt.content, now, key)
                self._spawn_prompt = None
            case events.AssistantMessage(data=reply):
                self._add_reply("remark" if reply.tool_requests else "answer", reply.content, now, key)
            case events.TaskCompleted(data=completion):
                self._add_reply("answer", completion.summary or "", now, key)
            case events.ToolStarted():
                self._start_call(event.data, now, key)
            case events.ToolCompleted():
                self._complete_call(event.data, now, key)
            case events.RunCompleted() | events.RunFailed() | events.Aborted():
                self._call_tracker.interrupt_open_calls(now)
        return True

    def shorten_path(self, path: str, work_trees: list[str]) -> str:
        """Return `path` relative to the only one of `work_trees`, or else to the session's repository."""
        repository_root = work_trees[0] if len(work_trees) == 1 else self.context.git_root or self.context.cwd
        return get_relative_path(path, repository_root)

    def _add_parent_event(self, event: events.Event, key: EventKey) -> bool:
        """Add another agent's `event` if it is about this run, and return whether it is.

        Old versions have a run's prompts, a sync run's answer and a run's end only in the events of its parent.
        """
        if isinstance(event, events.ToolStarted) and event.data.tool_name == FOLLOW_UP_TOOL:
            _, arguments, _ = parse_tool_call(FOLLOW_UP_TOOL, event.data.arguments)
            if self._follow_up_id is None or arguments.get("agent_id") != self._follow_up_id:
                return False
            self._add_prompt(get_message_text(event), self._clock.read_time(event), key)
            return True
        if not isinstance(event, events.ToolStarted | events.ToolCompleted | events.RunCompleted | events.RunFailed):
            return False
        if not self.context.spawn_call_id or event.data.tool_call_id != self.context.spawn_call_id:
            return False
        now = self._clock.read_time(event)
        if isinstance(event, events.ToolStarted):
            self.has_start_event = True
            self._spawn_prompt = get_message_text(event).strip()
            self._add_prompt(self._spawn_prompt, now, key)
        elif isinstance(event, events.ToolCompleted):
            self._add_spawn_result(event.data, now, key)
        else:
            self._call_tracker.interrupt_open_calls(now)
        return True

    def _add_spawn_result(self, data: events.ToolCompleted.Data, now: float, key: EventKey) -> None:
        output = get_tool_output(data)
        if is_background_notice(data):
            if self.context.is_identified_by_spawn_call and (match := _AGENT_ID.search(output[:_AGENT_ID_SCAN_LENGTH])):
                self._follow_up_id = match[1]
        elif data.success and self._last_answer is None:
            self._add_reply("answer", output, now, key)

    def _add_prompt(self, text: str, now: float, key: EventKey) -> None:
        if text.strip():
            self.messages.append(Message("prompt", now, key))
            self._last_answer = None
        if self.context.instance_id and (work_tree := find_assigned_work_tree(text)):
            self.git.record_assigned_work_tree(work_tree)

    def _add_reply(self, kind: MessageKind, text: str, now: float, key: EventKey) -> None:
        text = text.strip()
        if text and (kind == "remark" or text != self._last_answer):
            self.messages.append(Message(kind, now, key))
            self._last_answer = text if kind == "answer" else None

    def _start_call(self, data: events.ToolStarted.Data, now: float, key: EventKey) -> None:
        tool, arguments, subject = parse_tool_call(data.tool_name, data.arguments)
        call = self._call_tracker.start_call(data, tool, arguments, subject, now)
        self.calls.append(LoggedCall(call, key))
        self._open_call_inputs[call.number] = arguments, subject
        if call.kind == "shell":
            self.shell_call_count += 1
        if call.activity != "thinking":
            self._last_answer = None

    def _complete_call(self, data: events.ToolCompleted.Data, now: float, key: EventKey) -> None:
        if not (call := self._call_tracker.complete_call(data, now)):
            return
        logged_call = self.calls[call.number - 1]
        logged_call.end_key = key
        arguments, subject = self._open_call_inputs.pop(call.number)
        if not data.success:
            if call.kind == "shell" and was_denied(data):
                self.shell_call_count -= 1
        elif call.kind in ("shell", "shell reader"):
            if subject and "git" in subject.lower():
                self.git.record_command(subject, get_tool_output(data), call.exit_status)
        elif call.activity == "writing" or data.file_edits:
            self._record_edits(logged_call, subject, arguments, data)

    def _record_edits(
        self, logged_call: LoggedCall, subject: str | None, arguments: dict[str, Any], data: events.ToolCompleted.Data
    ) -> None:
        for diff in build_file_diffs(subject, arguments, data, self.context.cwd):
            file = self.files.setdefault(normalize_path(diff.path, self.context.cwd), ChangedFile(diff.path))
            file.calls.append(logged_call)
            file.is_deleted = diff.is_deleted
            file.added_line_count = _add_counts(file.added_line_count, diff.added_line_count)
            file.removed_line_count = _add_counts(file.removed_line_count, diff.removed_line_count)
            self.git.record_edit(diff.path)


def get_message_text(event: events.Event) -> str:
    """Return the text of an `event` that a `Message` refers to."""
    match event:
        case events.UserMessage() | events.AssistantMessage():
            return event.data.content
        case events.TaskCompleted():
            return event.data.summary or ""
        case events.ToolStarted():
            _, arguments, _ = parse_tool_call(event.data.tool_name, event.data.arguments)
            prompt = arguments.get("prompt") or arguments.get("message")
            return prompt if isinstance(prompt, str) else ""
        case events.ToolCompleted():
            return get_tool_output(event.data)
    return ""


def _add_counts(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
