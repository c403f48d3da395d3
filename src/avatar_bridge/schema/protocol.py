"""Every message on the socket. docs/protocol.schema.json is generated from these types."""

from typing import Literal, NotRequired, TypedDict

lazy from pydantic import TypeAdapter

from avatar_bridge.schema.cards import (
    CallView,
    Card,
    Details,
    Face,
    MainAgentState,
    Matches,
    Need,
    SessionView,
    Timeline,
    Track,
)
from avatar_bridge.schema.dialogs import DialogView, FieldValue
from avatar_bridge.schema.enums import Policy
from avatar_bridge.schema.handshake import HandshakeMessage
from avatar_bridge.schema.history import HistoryView, PastRun
from avatar_bridge.schema.messages import Aim, SignalView
from avatar_bridge.schema.review import DiffView, OverviewView, TranscriptView, WholeCall
from avatar_bridge.schema.session import SessionSourceState

MAX_REQUEST_BYTES = 256 * 1024  # 16,000 characters take up to 12 bytes each as JSON escapes


class SessionMessage(SessionView, SessionSourceState):
    """The session in a snapshot or a patch: the state of its main agent, and of its event source.

    `needs` lists what requires the user's attention. `waitingFor` and `trouble` are as in `Card`. `canAct` is true
    while the extension is connected, so that the session accepts commands. `loading` is the fraction of past events
    that is loaded, or null once all are. `silentSince` is when Copilot stopped responding. `hasList` is true if the
    server sends `logs`, and `hasHistory` if it accepts `history`.
    """


class Snapshot(TypedDict):
    """The complete state of a session, which replaces the client's. `seq` is its sequence number."""

    type: Literal["snapshot"]
    seq: int
    policy: Policy
    session: SessionMessage
    cards: list[Card]


class Patch(TypedDict):
    """The changes since the message with the previous `seq`. `remove` lists the `instanceId` of each removed card."""

    type: Literal["patch"]
    seq: int
    upsert: list[Card]
    remove: list[str]
    session: NotRequired[SessionMessage]


class Progress(TypedDict):
    """The progress of a session's todos. `current` is the title of one that is in progress."""

    done: int
    total: int
    current: str | None


class LogEntry(TypedDict):
    """One session in the session list.

    `state` is null if the log has not been read, and `silent` if Copilot is not responding or, without the extension,
    its log has had no event for 5 minutes. `waiting` and `working`
    count the runs with that status. `needs` lists what requires the user's attention. `faces` identifies some of the
    live runs, for their avatars. `hasFailures` is null while it is unknown.

    `terminal` is Copilot's process id while its extension is connected. `foreground` is true for the session that its
    terminal currently shows.
    """

    logId: str
    title: str | None
    task: str | None
    cwd: str | None
    branch: str | None
    startedAt: str | None
    modifiedAt: str
    state: MainAgentState | Literal["silent"] | None
    waiting: int
    working: int
    needs: list[Need]
    faces: list[Face]
    hasFailures: bool | None
    todos: Progress | None
    terminal: int | None
    terminalName: str | None
    foreground: bool


class Logs(TypedDict):
    """The session list."""

    type: Literal["logs"]
    logs: list[LogEntry]


class ListedSignal(SignalView):
    """A message to an agent, in the `messages` list.

    `canForwardAnswer` is present if the run replied too late for the agent that spawned it. A `forwardAnswer` request
    then sends that reply to the main agent.
    """

    canForwardAnswer: NotRequired[bool]


class Messages(TypedDict):
    """The list of the project's messages to agents."""

    type: Literal["messages"]
    messages: list[ListedSignal]


class Signal(TypedDict):
    """A message for the agent that this connection registered as."""

    type: Literal["signal"]
    signal: SignalView


class InterruptResult(TypedDict):
    """The names of the interrupted turn's sync runs, by whether they could be stopped.

    `isQueueKept` is false for an extension of 0.2.0, which deletes queued prompts and stops no run.
    """

    stoppedRuns: list[str]
    unstoppedRuns: list[str]
    isQueueKept: bool


class ReplyBody(TypedDict, total=False):
    """The fields of a reply: `error`, or those that the request's type defines."""

    error: str
    isOutcomeUnknown: bool  # with `error`: the command was sent to Copilot, and may still take effect
    interrupted: InterruptResult
    details: Details
    pastRuns: list[PastRun]
    calls: list[CallView]
    tracks: list[Track]
    timeline: Timeline
    matches: Matches
    messageId: int
    dialog: DialogView
    transcript: TranscriptView
    call: WholeCall
    diffs: list[DiffView]
    overview: OverviewView
    report: str
    history: HistoryView
    historyIsCurrent: bool
    historyProgress: float | None
    historyProblem: str | None
    key: str


class Reply(ReplyBody):
    """The reply to the request with the same `id`. It has `error`, or the fields that the request's type defines.

    With `error`, `isOutcomeUnknown` means that the command was sent to Copilot and may still take effect.
    """

    type: Literal["reply"]
    id: int | str | None


class _RequestBase(TypedDict):
    id: NotRequired[int | str]


class AskDetails(_RequestBase):
    """Get a run's `details`. For the main agent, whose `instanceId` is empty, the reply has `calls` instead."""

    type: Literal["details"]
    instanceId: str


class AskTranscript(_RequestBase):
    """Get one page of a run's `transcript`.

    `firstMessage` and `firstCall` are indexes from 0. Without one, the reply has the latest messages or calls, and the
    first message.
    """

    type: Literal["transcript"]
    instanceId: str
    firstMessage: NotRequired[int]
    firstCall: NotRequired[int]
    failedOnly: NotRequired[bool]


class AskCall(_RequestBase):
    """Get the arguments and the output of a run's tool call `number`. The reply has `call`."""

    type: Literal["call"]
    instanceId: str
    number: int


class AskDiffs(_RequestBase):
    """Get up to 20 `diffs` of a run's edits to the file `path`, starting at the index `first`."""

    type: Literal["diffs"]
    instanceId: str
    path: str
    first: NotRequired[int]


class AskOverview(_RequestBase):
    """Get the session's `overview`. `last` is the number of turns and of decisions, by default 20."""

    type: Literal["overview"]
    last: NotRequired[int]


class AskReport(_RequestBase):
    """Get the session's `report`, in Markdown."""

    type: Literal["report"]


class AskHistory(_RequestBase):
    """Get the `history` of `project`, or of every project.

    `by` selects how each day's usage is divided. Repeat the request until the reply has `historyIsCurrent`.
    """

    type: Literal["history"]
    since: NotRequired[float]
    project: NotRequired[str]
    agentUuid: NotRequired[str]
    by: NotRequired[Literal["agent", "model"]]


class AskTimeline(_RequestBase):
    """Get the session's `tracks`, optionally only since the time `since`, in seconds since 1970."""

    type: Literal["timeline"]
    since: NotRequired[float]


class AskChanges(_RequestBase):
    """Get the changes to the `timeline` since the reply that had this `version`.

    In a replay, `toTheEnd` gives the timeline of the entire recording.
    """

    type: Literal["timelineChanges"]
    version: NotRequired[str]
    toTheEnd: NotRequired[bool]


class AskWriters(_RequestBase):
    """Find the runs that changed the file `path`. The reply has `matches`."""

    type: Literal["writers"]
    path: str


class Send(_RequestBase):
    """Send a message to the run `instanceId`, or to the agent whose name, alias or UUID is `to`.

    `aim` selects the recipient run, as in `SignalView`. Its default is `agent` with `to`, `run` for a live run, and
    `nextRun` for a run that has ended.
    """

    type: Literal["send"]
    text: str
    instanceId: NotRequired[str]
    to: NotRequired[str]
    aim: NotRequired[Aim]


class Withdraw(_RequestBase):
    """Withdraw a message that is still waiting."""

    type: Literal["withdraw"]
    messageId: int


class Stop(_RequestBase):
    """Stop a run."""

    type: Literal["stop"]
    instanceId: str


class _TerminalRequestBase(_RequestBase):
    logId: NotRequired[str]  # by default, the session that the connection shows


class Look(_TerminalRequestBase):
    """Get the `dialog` of a pending request. `requestId` comes from a `Need`."""

    type: Literal["look"]
    requestId: str


class AnswerRequest(_TerminalRequestBase):
    """Answer a pending request. The connection must be unlocked.

    `choice` is one of the `choices` of its dialog, and the keys of `values` are the names of its `fields`.
    """

    type: Literal["answer"]
    requestId: str
    choice: str
    values: NotRequired[dict[str, FieldValue]]


class PromptMain(_TerminalRequestBase):
    """Send a prompt to the main agent."""

    type: Literal["prompt"]
    text: str


class Interrupt(_TerminalRequestBase):
    """Interrupt the main agent's turn. The reply has `interrupted`."""

    type: Literal["interrupt"]


class ForwardAnswer(_TerminalRequestBase):
    """Send the main agent a run's reply to a message that has `canForwardAnswer`."""

    type: Literal["forwardAnswer"]
    messageId: int


class ShowCode(_TerminalRequestBase):
    """Show a code for `unlock` in the session's terminal."""

    type: Literal["showCode"]


class Unlock(_RequestBase):
    """Unlock this connection, with a `code` from the terminal or the `key` that an earlier unlock returned."""

    type: Literal["unlock"]
    code: NotRequired[str]
    key: NotRequired[str]


class Play(_RequestBase):
    """Control a replay. `speed` is clamped between 0.1 and 1000, and `position` to the recording."""

    type: Literal["play"]
    paused: NotRequired[bool]
    speed: NotRequired[float]
    position: NotRequired[float]


TerminalRequest = Look | AnswerRequest | PromptMain | Interrupt | ForwardAnswer | ShowCode
ReviewRequest = AskTranscript | AskCall | AskDiffs | AskOverview | AskReport
Request = (
    ReviewRequest
    | AskHistory
    | AskDetails
    | AskTimeline
    | AskChanges
    | AskWriters
    | Send
    | Withdraw
    | Stop
    | Play
    | TerminalRequest
    | Unlock
)
ServerMessage = Snapshot | Patch | Logs | Messages | Signal | Reply


def build_json_schema() -> dict[str, object]:
    """Return the schema that any message, in either direction, satisfies."""
    schema = TypeAdapter(ServerMessage | Request | HandshakeMessage).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "avatar-bridge socket", **schema}
