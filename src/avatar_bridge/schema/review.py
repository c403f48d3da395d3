"""The JSON types of a run's transcript and of a session's overview."""

from typing import Literal, TypedDict

from avatar_bridge.schema.cards import CallView
from avatar_bridge.schema.enums import Status
from avatar_bridge.schema.markdown import Markdown

MessageKind = Literal["prompt", "remark", "answer"]
TranscriptOrigin = Literal["log", "recent", "notes"]


class MessageView(TypedDict):
    """One message of a transcript. A `remark` was written between tool calls, or added by Copilot.

    In a Squad prompt, `text` is the request, `before` is the charter, and `after` is the rules that follow.
    """

    index: int
    kind: MessageKind
    at: str | None
    text: Markdown
    before: Markdown
    after: Markdown


class FileView(TypedDict):
    """One file that a run edited.

    `added` and `removed` are line counts summed over its `edits`, or null if the events do not report them.
    """

    path: str
    shortPath: str
    edits: int
    deleted: bool
    added: int | None
    removed: int | None
    alsoEditedBy: list[str]


class CommitView(TypedDict):
    """One commit that a run made. A value that could not be determined is null."""

    hash: str | None
    branch: str | None
    subject: str | None


class TranscriptView(TypedDict):
    """One page of a run's messages and tool calls, with all its changed files and commits.

    `origin` is the data source: `log`; without a log, `recent` if the buffered events reach back to the run's start; or
    else `notes`, the truncated details in memory. `edition` is an opaque version: message indexes stay valid while it
    is unchanged. `messagesAtOnce` and `callsAtOnce` are the page sizes. `listedCalls` counts the calls that match the
    request's filter. `shellCalls` counts the shell commands, and is 0 if that is unknown.
    """

    origin: TranscriptOrigin
    edition: str
    messagesAtOnce: int
    callsAtOnce: int
    messageCount: int
    messages: list[MessageView]
    callCount: int
    failedCalls: int
    listedCalls: int
    firstCall: int
    calls: list[CallView]
    files: list[FileView]
    commits: list[CommitView]
    workTrees: list[str]
    shellCalls: int


class Argument(TypedDict):
    """One argument of a tool call, formatted as text."""

    name: str
    value: str


class WholeCall(TypedDict):
    """The arguments and the output of one tool call. `output` is null while the call is open."""

    arguments: list[Argument]
    output: str | None


class DiffView(TypedDict):
    """One edit of a file, made by the tool call with the number `call`.

    `rebuilt` is true if Copilot truncated or omitted its diff, so that `text` was built from the call's arguments.
    """

    call: int
    text: str
    rebuilt: bool


class Participant(TypedDict):
    """One run that took part in a turn. `inTrouble` is true if it had repeated failures."""

    instanceId: str
    name: str
    task: str | None
    status: Status
    inTrouble: bool


class TurnView(TypedDict):
    """One user prompt and the work that followed it.

    `cutShort` is the status with which the main agent's part ended, or null if it did not end abnormally.
    """

    number: int
    at: str | None
    prompt: str | None
    summary: Markdown
    cutShort: Status | None
    error: str | None
    runs: list[Participant]


class DecisionView(TypedDict):
    """One decision that the run `instanceId` recorded for the Squad team."""

    at: str | None
    instanceId: str
    name: str
    title: str
    text: Markdown


class OverviewView(TypedDict):
    """A session's plan and todos, and its latest turns and decisions, out of `turnCount` and `decisionCount`."""

    turnCount: int
    turns: list[TurnView]
    decisionCount: int
    decisions: list[DecisionView]
    plan: Markdown
    todos: list[Todo]


class Todo(TypedDict):
    """One item of the session's todo list.

    `status` is `pending`, `in_progress`, `done` or `blocked`. `waitsFor` has the titles of the unfinished todos that it
    depends on.
    """

    title: str
    description: str | None
    status: str
    waitsFor: list[str]
