"""The state of one run, or of the main agent."""

from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from avatar_bridge.common.ids import CallId, InstanceId
from avatar_bridge.common.timestamps import get_elapsed_seconds
from avatar_bridge.copilot.requests import RequestType
from avatar_bridge.engine.state.failures import FailureCounter, FailureStreak
from avatar_bridge.engine.state.naming import NamingInputs, ResolvedName
from avatar_bridge.engine.state.tool_calls import ToolCall, ToolCallTracker
from avatar_bridge.engine.usage.ledger import TurnSegment, UsageAccount
from avatar_bridge.schema.enums import Status

_NO_NAMING_INPUTS = NamingInputs()
_NO_TURN_SEGMENT = TurnSegment()
_UNRESOLVED_NAME = ResolvedName(member=None, display_name="", identity_key=None, task=None, source="instance-id")


@dataclass(slots=True, eq=False)
class PendingRequest:
    """A permission, question or other request that waits for the user."""

    key: str  # Copilot's request id, or "call ID" for a question that is known only by its tool call
    type: RequestType
    label_prefix: str | None  # such as "Run" or "Approve the plan"
    subject: str | None
    requester: Run
    call_id: CallId | None  # the tool call that it blocks
    opened_at: float
    opened_index: int
    is_path_subject: bool = False  # `subject` is a path
    server_name: str | None = None  # the MCP server that sent it

    @property
    def deduplication_key(self) -> str:
        """A question can be pending twice, as a tool call and as a request. Both have this key."""
        return self.call_id or self.key

    @property
    def is_orphaned(self) -> bool:
        """Whether its run was cancelled. Copilot keeps the dialog open in that case."""
        return self.requester.is_started_subagent and self.requester.lifecycle_status == "cancelled"


class Period(NamedTuple):
    """An interval between two timestamps. `end` is 0 while it is open."""

    start: float
    end: float


class PromptReceipt(Struct, frozen=True, gc=False):
    """Evidence that a run received a prompt, sufficient to tell whether a queued message was delivered."""

    event_id: str | None
    timestamp: float
    text_hash: int
    is_after_answer: bool  # it followed the first answer of a sync run, which is the only one that the parent receives


class RunDetails(Struct):
    """What only the details panel needs. It is dropped from old runs to bound memory."""

    prompt: str | None = None
    calls: list[ToolCall] = []  # the latest that have ended
    prompt_receipts: list[PromptReceipt] = []
    reply: str | None = None


class InferredEndState(NamedTuple):
    """What a run had open when its end was inferred. It is restored if the inference proves wrong."""

    calls: dict[CallId | None, ToolCall]
    pending_requests: dict[str, PendingRequest]
    write_indexes: dict[str, int]


@dataclass(slots=True, eq=False)
class Run:
    """One execution of a sub-agent, or the main agent, whose `instance_id` is empty.

    An *activation* is the run's start, or a restart after an end, as by a follow-up prompt. Each `*_index` field is an
    event index. Only `lifecycle.py` changes the status and the fields that depend on it.
    """

    instance_id: InstanceId
    spawn_call_id: CallId | None = None
    start_event_id: str | None = None
    session_id: str | None = None
    parent: Run | None = None  # None if the main agent spawned it
    naming_inputs: NamingInputs = _NO_NAMING_INPUTS
    resolved_name: ResolvedName = _UNRESOLVED_NAME
    project: Path | None = None  # the project whose roster names it
    cwd: str | None = None  # the session's, at the run's start
    git_root: str | None = None
    turn_segment: TurnSegment = _NO_TURN_SEGMENT  # in which it started
    number: int = 0  # among the session's runs, from 1; 0 before its start event, and for the main agent
    number_in_group: int = 0  # among the runs of the same agent, from 1
    is_sync: bool = False  # its parent's spawn call blocks until it ends

    lifecycle_status: Status = "working"  # never "waiting": see `status`
    is_reactivated: bool = False
    has_end_event: bool = False  # Copilot sends one only for a run's first end
    is_over_credit_limit: bool = False
    is_rate_limited: bool = False
    error: str | None = None
    pending_requests: dict[str, PendingRequest] = field(default_factory=dict)  # by key
    # By normalized path, the event index of each file's latest write in this activation.
    write_indexes: dict[str, int] = field(default_factory=dict)
    inferred_end: InferredEndState | None = None  # set while its end is only inferred
    details: RunDetails | None = None

    started_at: float = 0
    activated_at: float = 0
    last_active_at: float = 0
    ended_at: float = 0
    activated_index: int = 0
    last_active_index: int = 0
    ended_index: int = 0
    earlier_periods: list[Period] = field(default_factory=list)  # of its earlier activations
    wait_periods: list[Period] = field(default_factory=list)
    worked_seconds: float = 0  # up to `working_since`
    working_since: float = 0  # 0 while it waits for the user, and after its end

    call_tracker: ToolCallTracker = field(default_factory=ToolCallTracker)
    older_calls: list[ToolCall] = field(default_factory=list)  # before `details.calls`; short ones are merged
    tool_call_times: array[float] = field(default_factory=lambda: array("d"))
    edited_files: dict[str, None] = field(default_factory=dict)  # an ordered set
    failure_history: tuple[tuple[float, str | None], ...] = ()  # the timestamp and error of each failed end
    failure_counter: FailureCounter | None = None  # created at its first failed command or edit

    model: str | None = None
    is_model_confirmed: bool = False  # a reply has named `model`
    account: UsageAccount = field(default_factory=UsageAccount)

    @property
    def is_started_subagent(self) -> bool:
        """False for the main agent, and for a run whose start event has not arrived yet."""
        return self.number > 0

    @property
    def is_live(self) -> bool:
        """Whether it is working or waits for the user."""
        return self.lifecycle_status == "working" or bool(self.pending_requests)

    @property
    def status(self) -> Status:
        """The status to display: "waiting" while it has a pending request, else `lifecycle_status`."""
        return "waiting" if self.pending_requests else self.lifecycle_status

    @property
    def total_worked_seconds(self) -> float:
        """The time worked up to its latest event."""
        return self.worked_seconds + get_elapsed_seconds(self.working_since, self.last_active_at)

    @property
    def repeated_failure(self) -> FailureStreak | None:
        """The command or edit at which it keeps failing, if any."""
        return self.failure_counter.get_latest_repeated() if self.failure_counter else None

    def list_calls(self) -> list[ToolCall]:
        """Return its retained tool calls, in order of start."""
        recent_calls = self.details.calls if self.details else ()
        open_calls = self.inferred_end.calls if self.inferred_end else self.call_tracker.open_calls
        return sorted([*self.older_calls, *recent_calls, *open_calls.values()], key=lambda call: call.number)

    def is_descendant_of(self, other: Run) -> bool:
        """Return whether the run `other` spawned this run, directly or indirectly."""
        ancestor = self.parent
        while ancestor and ancestor is not other:
            ancestor = ancestor.parent
        return ancestor is other
