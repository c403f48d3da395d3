"""The Copilot events that are decoded, with one class for each type.

A class's `tag` is the event's "type", and each field name, in camelCase, is Copilot's JSON key: do not rename a field.
A field that is absent, or has the wrong type, gets its default. A test checks every field against the schema that
Copilot CLI ships.

To read a new event type, define its class above `COPILOT_EVENT_TYPES`. The extension then subscribes to it.
"""

import re
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from avatar_bridge.common.ids import CallId, InstanceId, RequestId

_PASTE_TAG = re.compile(r'<pasted_content file="[^"<]{0,4096}+" size="([\w. ]{1,20})" lines="\d{1,12}" />')

# Ids and names are stored untruncated, so their length is limited.
_LENGTH_LIMIT = Meta(max_length=1024)
BoundedString = Annotated[str, _LENGTH_LIMIT]
BoundedCallId = Annotated[CallId, _LENGTH_LIMIT]
Count = Annotated[int, Meta(ge=0, le=2**48)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]


class EventObject(Struct, frozen=True, gc=False, rename="camel"):
    """An object inside an event."""


class Payload(EventObject, frozen=True):
    """The base of each event's `data`."""

    # Copilot CLI 1.0.20 sends no agentId, so the spawning call is the only link to a run.
    parent_tool_call_id: BoundedCallId | None = None


class Event(Struct, frozen=True, gc=False, rename="camel", tag_field="type"):
    """The fields of every event. `agent_id` identifies a run, and is None for the main agent."""

    id: BoundedString | None = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    agent_id: Annotated[InstanceId, _LENGTH_LIMIT] | None = None
    data: Payload = Payload()


# The session


class WorkingContext(Payload, frozen=True):
    """A session's working directory and its git state."""

    cwd: BoundedString | None = None
    git_root: BoundedString | None = None
    branch: BoundedString | None = None
    head_commit: BoundedString | None = None


class SessionStarted(Event, frozen=True, tag="session.start"):
    """A new session has started."""

    class Data(Payload, frozen=True):
        session_id: BoundedString | None = None
        copilot_version: BoundedString | None = None
        selected_model: BoundedString | None = None
        context: WorkingContext = WorkingContext()

    data: Data = Data()


class SessionResumed(Event, frozen=True, tag="session.resume"):
    """A Copilot process has reopened an existing session."""

    class Data(Payload, frozen=True):
        selected_model: BoundedString | None = None
        context: WorkingContext = WorkingContext()
        session_was_active: bool = False
        continue_pending_work: bool = False
        session_limits: Raw = Raw()  # from 1.0.66 on it is always present, possibly as null

    data: Data = Data()


class WorkingContextChanged(Event, frozen=True, tag="session.context_changed"):
    """The working directory or the git branch has changed."""

    data: WorkingContext = WorkingContext()


class TitleChanged(Event, frozen=True, tag="session.title_changed"):
    """The session has a new title."""

    class Data(Payload, frozen=True):
        title: str | None = None

    data: Data = Data()


class ContextWindowMeasured(Event, frozen=True, tag="session.usage_info"):
    """A measurement of how full the model's context window is."""

    class Data(Payload, frozen=True):
        current_tokens: Count | None = None
        token_limit: Count | None = None

    data: Data = Data()


class SessionIdle(Event, frozen=True, tag="session.idle"):
    """The session has no work in progress."""


class AgentSelected(Event, frozen=True, tag="subagent.selected"):
    """A custom agent has been selected."""

    class Data(Payload, frozen=True):
        agent_name: str | None = None
        agent_display_name: str | None = None

    data: Data = Data()


class AgentDeselected(Event, frozen=True, tag="subagent.deselected"):
    """The custom agent is no longer selected."""


# Usage. "Nano AIU" are billionths of a credit.


class TokenCounts(EventObject, frozen=True):
    """Token counts. They include the cached and the reasoning tokens."""

    input_tokens: Count = 0
    output_tokens: Count = 0


class CopilotUsage(EventObject, frozen=True):
    """The credits that one model call used."""

    total_nano_aiu: Amount = 0


class ModelCall(Payload, frozen=True):
    """The usage of one model call."""

    model: BoundedString | None = None
    input_tokens: Count = 0
    output_tokens: Count = 0
    copilot_usage: CopilotUsage | None = None
    initiator: BoundedString | None = None
    cost: Amount = 0  # in premium requests, which only a call that the user initiated consumes


class PremiumRequestUsage(EventObject, frozen=True):
    """The premium requests that one model used."""

    cost: Amount = 0


class ModelMetrics(EventObject, frozen=True):
    """The cumulative usage of one model."""

    usage: TokenCounts = TokenCounts()
    requests: PremiumRequestUsage = PremiumRequestUsage()
    total_nano_aiu: Amount = 0


class Metrics(Payload, frozen=True):
    """The cumulative usage that Copilot reports for the session or for one agent."""

    total_nano_aiu: Amount | None = None
    model_metrics: dict[BoundedString, ModelMetrics] | None = None


class SessionMetrics(Metrics, frozen=True):
    """The cumulative usage of the session, with a breakdown by agent."""

    agent_metrics: dict[BoundedString, Metrics] | None = None
    current_model: BoundedString | None = None
    total_premium_requests: Amount | None = None
    total_premium_request_cost: Amount | None = None  # its name outside `session.shutdown`


class ModelCallMeasured(Event, frozen=True, tag="assistant.usage"):
    """A model call has completed. Live only: the log does not have this event."""

    data: ModelCall = ModelCall()


class ModelCallRecorded(Event, frozen=True, tag="session.usage_record"):
    """The log's record of the same call as `ModelCallMeasured`. It is not sent live."""

    class Data(Payload, frozen=True):
        usage: ModelCall = ModelCall()

    data: Data = Data()


class CompactionCompleted(Event, frozen=True, tag="session.compaction_complete"):
    """The conversation has been summarized, which is a model call too."""

    class Data(Payload, frozen=True):
        compaction_tokens_used: ModelCall | None = None

    data: Data = Data()


class UsageCheckpoint(Event, frozen=True, tag="session.usage_checkpoint"):
    """The session's cumulative usage so far."""

    class Data(Payload, frozen=True):
        total_nano_aiu: Amount | None = None
        total_premium_requests: Amount | None = None
        accounting_snapshot: SessionMetrics | None = None

    data: Data = Data()


class SessionShutDown(Event, frozen=True, tag="session.shutdown"):
    """Copilot has closed the session, and reports its usage."""

    data: SessionMetrics = SessionMetrics()


# The activity of a run or of the main agent


class ModelChanged(Event, frozen=True, tag="session.model_change"):
    """Another model has been selected."""

    class Data(Payload, frozen=True):
        new_model: BoundedString | None = None

    data: Data = Data()


class AutoModeResolved(Event, frozen=True, tag="session.auto_mode_resolved"):
    """Auto mode has chosen a model."""

    class Data(Payload, frozen=True):
        chosen_model: BoundedString | None = None

    data: Data = Data()


class UserMessage(Event, frozen=True, tag="user.message"):
    """An agent has received a prompt."""

    class Data(Payload, frozen=True):
        content: str = ""
        source: BoundedString | None = None  # set if Copilot itself, a skill or another agent wrote it

        @property
        def starts_turn(self) -> bool:
            """Whether it is a new task for the main agent: the user's own prompt, or a scheduled one."""
            return self.source is None or self.source == "user" or self.source.startswith("schedule-")

        @property
        def display_text(self) -> str:
            """`content`, with a description in place of each tag that refers to a large paste in a file."""
            return _PASTE_TAG.sub(r"(pasted text, \1)", self.content)

    data: Data = Data()


class ModelTurnStarted(Event, frozen=True, tag="assistant.turn_start"):
    """An agent has started a model call."""


class AssistantMessage(Event, frozen=True, tag="assistant.message"):
    """A model's reply, or one chunk of it: text, tool requests or both."""

    class Data(Payload, frozen=True):
        content: str = ""
        model: BoundedString | None = None
        tool_requests: list[Raw] | None = None
        chunk_index: Count = 0
        chunk_count: Count = 0

    data: Data = Data()


class ToolStarted(Event, frozen=True, tag="tool.execution_start"):
    """A tool call has started."""

    class Data(Payload, frozen=True):
        tool_call_id: BoundedCallId | None = None
        tool_name: BoundedString = "tool"
        mcp_server_name: BoundedString | None = None
        arguments: Any = None

    data: Data = Data()


class ToolError(EventObject, frozen=True):
    """Why a tool call failed."""

    message: str | None = None


class ToolResult(EventObject, frozen=True):
    """The output of a tool call. It stays undecoded, because it can be megabytes and is seldom needed."""

    content: Raw = Raw()
    detailed_content: Raw = Raw()  # of an edit, its diff


class ShellExecution(EventObject, frozen=True):
    """The outcome of a shell command."""

    exit_code: int | None = None


class ToolMetrics(EventObject, frozen=True):
    """The numbers in a tool call's telemetry."""

    exit_code: int | None = field(name="exit_code", default=None)
    lines_added: Count | None = None
    lines_removed: Count | None = None


class ToolTelemetry(EventObject, frozen=True):
    """The telemetry of a tool call."""

    metrics: ToolMetrics | None = None


class FileEdit(EventObject, frozen=True):
    """A file that a tool call changed."""

    path: str | None = None
    kind: BoundedString | None = None


class ToolCompleted(Event, frozen=True, tag="tool.execution_complete"):
    """A tool call has ended."""

    class Data(Payload, frozen=True):
        tool_call_id: BoundedCallId | None = None
        success: bool = True
        model: BoundedString | None = None
        error: ToolError | None = None
        result: ToolResult | None = None
        shell_execution: ShellExecution | None = None
        tool_telemetry: ToolTelemetry | None = None
        file_edits: list[FileEdit] | None = None

    data: Data = Data()


class TaskCompleted(Event, frozen=True, tag="session.task_complete"):
    """An agent has declared its task complete."""

    class Data(Payload, frozen=True):
        summary: str | None = None
        success: bool = True

    data: Data = Data()


class NotificationSubject(EventObject, frozen=True):
    """What a system notification is about."""

    shell_id: BoundedString | None = None  # set if a background command has ended


class SystemNotified(Event, frozen=True, tag="system.notification"):
    """Copilot has notified an agent, for example that a background command has ended."""

    class Data(Payload, frozen=True):
        kind: NotificationSubject = NotificationSubject()

    data: Data = Data()


class SessionInfo(Event, frozen=True, tag="session.info"):
    """An informational message from Copilot."""

    class Data(Payload, frozen=True):
        info_type: BoundedString | None = None
        message: str = ""

    data: Data = Data()


class SessionError(Event, frozen=True, tag="session.error"):
    """An error of a run or of the main agent."""

    class Data(Payload, frozen=True):
        message: str | None = None
        error_type: BoundedString | None = None

    data: Data = Data()


class ModelCallFailed(Event, frozen=True, tag="model.call_failure"):
    """A model call has failed. Live only."""

    class Data(Payload, frozen=True):
        status_code: Count | None = None

    data: Data = Data()


class ModelCallRetried(Event, frozen=True, tag="assistant.turn_retry"):
    """Copilot is retrying a model call. Live only."""

    class Data(Payload, frozen=True):
        reason: BoundedString | None = None

    data: Data = Data()


class Aborted(Event, frozen=True, tag="abort"):
    """The current turn has been interrupted."""


# A run's start and end


class RunStarted(Event, frozen=True, tag="subagent.started"):
    """A sub-agent's run has started."""

    class Data(Payload, frozen=True):
        tool_call_id: BoundedCallId | None = None
        model: BoundedString | None = None
        agent_name: str | None = None
        agent_display_name: str | None = None
        agent_description: str | None = None
        execution_mode: BoundedString | None = None

    data: Data = Data()


class RunEnd(Payload, frozen=True):
    """The data that `RunCompleted` and `RunFailed` share."""

    tool_call_id: BoundedCallId | None = None
    model: BoundedString | None = None
    total_tokens: Count | None = None


class RunCompleted(Event, frozen=True, tag="subagent.completed"):
    """A run has completed or was cancelled."""

    class Data(RunEnd, frozen=True):
        cancelled: bool = False
        duration_ms: Amount | None = None

    data: Data = Data()


class RunFailed(Event, frozen=True, tag="subagent.failed"):
    """A run has ended with an error."""

    class Data(RunEnd, frozen=True):
        error: str | None = None

    data: Data = Data()


# Requests to the user


class RequestPayload(Payload, frozen=True):
    """The base of the `data` of each event that opens or closes a request."""

    request_id: Annotated[RequestId, _LENGTH_LIMIT] = RequestId("")


class RequestOpened(Event, frozen=True):
    """The base of the events that open a request. `requests.py` has a row for each."""

    data: RequestPayload = RequestPayload()


class Permission(EventObject, frozen=True):
    """What a permission request is for. Each `kind` has only some of these fields."""

    kind: BoundedString = "a tool"
    tool_call_id: BoundedCallId | None = None
    full_command_text: str | None = None
    file_name: str | None = None
    path: str | None = None
    url: str | None = None
    tool_name: str | None = None
    fact: str | None = None
    extension_name: str | None = None
    name: str | None = None


class PermissionRequested(RequestOpened, frozen=True, tag="permission.requested"):
    """An agent needs a permission, for example to run a command."""

    class Data(RequestPayload, frozen=True):
        permission_request: Permission = Permission()
        resolved_by_hook: bool = False

    data: Data = Data()


class FormRequested(RequestOpened, frozen=True, tag="elicitation.requested"):
    """The model or an MCP server asks the user to fill in a form."""

    class Data(RequestPayload, frozen=True):
        tool_call_id: BoundedCallId | None = None
        elicitation_source: BoundedString | None = None
        message: str | None = None

    data: Data = Data()


class InputRequested(RequestOpened, frozen=True, tag="user_input.requested"):
    """An agent asks the user a question."""

    class Data(RequestPayload, frozen=True):
        tool_call_id: BoundedCallId | None = None
        question: str | None = None

    data: Data = Data()


class PlanRequested(RequestOpened, frozen=True, tag="exit_plan_mode.requested"):
    """An agent asks the user to approve its plan."""

    class Data(RequestPayload, frozen=True):
        tool_call_id: BoundedCallId | None = None
        summary: str | None = None

    data: Data = Data()


class ServerRequestPayload(RequestPayload, frozen=True):
    """The data of a request from an MCP server."""

    server_name: BoundedString | None = None


class SamplingRequested(RequestOpened, frozen=True, tag="sampling.requested"):
    """An MCP server asks to use the model."""

    data: ServerRequestPayload = ServerRequestPayload()


class SignInRequested(RequestOpened, frozen=True, tag="mcp.oauth_required"):
    """An MCP server needs the user to sign in."""

    data: ServerRequestPayload = ServerRequestPayload()


class ModelSwitchRequested(RequestOpened, frozen=True, tag="auto_mode_switch.requested"):
    """Copilot offers to switch to auto mode after a rate limit."""


class LimitRequested(RequestOpened, frozen=True, tag="session_limits_exhausted.requested"):
    """The session has reached its credit limit."""


class RequestClosed(Event, frozen=True):
    """The base of the events that close a request."""

    data: RequestPayload = RequestPayload()


class PermissionAnswered(RequestClosed, frozen=True, tag="permission.completed"):
    """Closes a `PermissionRequested`."""


class FormAnswered(RequestClosed, frozen=True, tag="elicitation.completed"):
    """Closes a `FormRequested`."""


class InputAnswered(RequestClosed, frozen=True, tag="user_input.completed"):
    """Closes an `InputRequested`."""


class PlanAnswered(RequestClosed, frozen=True, tag="exit_plan_mode.completed"):
    """Closes a `PlanRequested`."""


class SamplingAnswered(RequestClosed, frozen=True, tag="sampling.completed"):
    """Closes a `SamplingRequested`."""


class SignInAnswered(RequestClosed, frozen=True, tag="mcp.oauth_completed"):
    """Closes a `SignInRequested`."""


class ModelSwitchAnswered(RequestClosed, frozen=True, tag="auto_mode_switch.completed"):
    """Closes a `ModelSwitchRequested`."""


class LimitAnswered(RequestClosed, frozen=True, tag="session_limits_exhausted.completed"):
    """Closes a `LimitRequested`."""


def _find_leaf_subclasses(base: type[Event]) -> list[type[Event]]:
    return [*(_find_leaf_subclasses(subclass) or [subclass]) for subclass in base.__subclasses__()]


# Only the classes above this line. Those below it do not come from Copilot.
COPILOT_EVENT_TYPES = tuple(_find_leaf_subclasses(Event))

# The extension's blocking read notices that a rewind has expired its cursor only if the rewind's event wakes it.
SUBSCRIBED_TAGS = (
    *(str(event_type.__struct_config__.tag) for event_type in COPILOT_EVENT_TYPES),
    "session.snapshot_rewind",
)


class HostTask(EventObject, frozen=True):
    """An entry in Copilot's list of runs."""

    tool_call_id: BoundedCallId | None = None
    status: BoundedString = ""
    error: str | None = None


class HostChecked(Event, frozen=True, tag="bridge.check"):
    """Copilot's own state at this point of the stream. The extension inserts this event; None means unknown."""

    class Data(Payload, frozen=True):
        main_at_work: bool | None = None
        tasks: list[HostTask] | None = None  # the runs that the main agent has spawned in this Copilot process
        shells: list[BoundedString] | None = None  # the background commands that are still running
        permissions: list[RequestId] | None = None
        usage: SessionMetrics | None = None
        title: str | None = None

    data: Data = Data()


EVENT_TYPES: tuple[type[Event], ...] = (*COPILOT_EVENT_TYPES, HostChecked)


def get_working_context(event: Event) -> WorkingContext | None:
    """Return the main agent's working context if `event` states one with a directory, or else None."""
    if not isinstance(event, SessionStarted | SessionResumed | WorkingContextChanged) or event.agent_id:
        return None
    context = event.data if isinstance(event, WorkingContextChanged) else event.data.context
    return context if context.cwd else None


def has_unanswered_permission(events: list[Event]) -> bool:
    """Return whether `events` holds a permission request without its answer."""
    if PermissionRequested not in map(type, events):
        return False
    answered_ids = {event.data.request_id for event in events if isinstance(event, PermissionAnswered)}
    return any(isinstance(event, PermissionRequested) and event.data.request_id not in answered_ids for event in events)
