"""The JSON types of cards, sessions and timelines. An absent value is None, and a time is ISO 8601 text."""

from typing import Literal, NotRequired, TypedDict

from avatar_bridge.schema.enums import Activity, CallOutcome, CollisionKind, NameSource, Status

MainAgentState = Literal["idle", "working", "waiting", "failed", "ended"]
SpanKind = Activity | Literal["waiting", "working"]
SpanNote = tuple[int | None, str | None]  # the number and the label of the span's tool call
NeedKind = Literal["request", "trouble", "failure", "turn", "budget"]


class Card(TypedDict):
    """The visible state of one run, which is one execution of a sub-agent.

    `instanceId` identifies the run. `stableIdentityKey` identifies its run group: all runs of the same agent.
    `runNumber` is the run's position in that group, and `runCount` is the group's size. `foldedFailures` counts the
    group's failed runs that have no card of their own.

    `place` is the sort index: show cards in ascending order of it. `waitingFor` describes the request that waits for
    the user. `trouble` is one sentence that describes repeated failures. The total working time is `workedSeconds` plus
    the time since `workingSince`, if that is set.
    """

    instanceId: str
    toolCallId: str | None
    parentInstanceId: str | None
    parentName: str | None
    stableIdentityKey: str | None
    agentUuid: str | None
    displayName: str
    role: str | None
    description: str | None
    nameSource: NameSource
    nameReason: str
    agentType: str | None
    taskSummary: str | None
    status: Status
    activity: Activity | None
    activityLabel: str | None
    waitingFor: str | None
    error: str | None
    trouble: str | None
    model: str | None
    toolCalls: int
    tokens: int | None
    credits: float | None
    runCount: int
    runNumber: int
    foldedFailures: int
    place: int
    startedAt: str | None
    lastActiveAt: str | None
    endedAt: str | None
    workedSeconds: float
    workingSince: str | None


class MemberView(TypedDict):
    """One active member of the team. `live` is true while it has a run that has not ended."""

    stableIdentityKey: str
    agentUuid: str | None
    displayName: str
    role: str | None
    live: bool


class SquadView(TypedDict):
    """The session's Squad team. `active` is true if the main agent acts as the team's coordinator."""

    active: bool
    teamName: str | None
    coordinatorName: str | None


class UsageView(TypedDict):
    """An amount of usage. A value that Copilot has not reported is null."""

    tokens: int | None
    credits: float | None


class Totals(UsageView):
    """The session's usage, which is the sum of its runs, the main agent (`main`) and `unattributed`.

    If `partial` is true, Copilot has not reported all usage yet, and the total is a lower bound.
    """

    runs: int
    toolCalls: int
    partial: bool
    main: UsageView
    unattributed: UsageView


class CollisionView(TypedDict):
    """A conflict between concurrent runs over the file or git command `subject`.

    `instanceIds` and `names` list the runs. For the kind `git`, the first one ran the command.
    """

    kind: CollisionKind
    subject: str
    instanceIds: list[str]
    names: list[str]


class Face(TypedDict):
    """The name, role and status of a run: enough to draw its avatar. The main agent's `instanceId` is empty."""

    instanceId: str
    stableIdentityKey: str | None
    name: str
    role: str | None
    status: Status


class Need(TypedDict):
    """Something that requires the user's attention. `who` is the run that it concerns.

    `kind` is `request` for a pending request, which has a `requestId`; `trouble` for a run that keeps failing;
    `failure` for a failed turn of the main agent; `turn` for a finished one; and `budget` for a limit that is nearly
    used or has stopped something. A `budget` item has an `alertId`. One for a day limit is in every live session, with
    the same `alertId`, and counts as one item.
    """

    kind: NeedKind
    who: Face
    text: str | None
    since: str | None
    requestId: str | None
    alertId: NotRequired[str]


class SessionView(TypedDict):
    """The state of a session and of its main agent.

    `needs` lists what requires the user's attention. `waitingFor` and `trouble` are as in `Card`. `contextTokens` and
    `contextLimit` are the used and the total size of the main agent's context window.
    """

    sessionId: str | None
    title: str | None
    task: str | None
    cwd: str | None
    branch: str | None
    agentName: str
    state: MainAgentState
    activity: Activity | None
    activityLabel: str | None
    waitingFor: str | None
    error: str | None
    trouble: str | None
    model: str | None
    lastReply: str | None
    contextTokens: int | None
    contextLimit: int | None
    lastEventAt: str | None
    totals: Totals
    squad: SquadView
    members: list[MemberView]
    needs: list[Need]
    collisions: list[CollisionView]


class CallView(TypedDict):
    """One tool call. `outcome` is `open` while it runs, and `unfinished` if its run ended first."""

    number: int
    tool: str
    activity: Activity
    label: str | None
    startedAt: str | None
    seconds: float | None
    outcome: CallOutcome
    failure: str | None


class OtherRun(TypedDict):
    """Another run of the same agent. `folded` is true if it has no card of its own."""

    instanceId: str
    taskSummary: str | None
    status: Status
    startedAt: str | None
    folded: bool


class Details(TypedDict):
    """The details of one run.

    `kept` is false for an old run whose prompt and result were dropped from memory. `calls` has only the latest tool
    calls and the long-running ones.
    """

    card: Card
    kept: bool
    prompt: str | None
    result: str | None
    error: str | None
    calls: list[CallView]
    files: list[str]
    otherRuns: list[OtherRun]


class Track(TypedDict):
    """One run on the timeline. Times are seconds since 1970.

    Each of `spans` is a start, an end (null while open) and a kind; later spans are drawn over earlier ones. `notes`
    has one item for each span: null, or the number and the label of its tool call. `failures` has the time and the
    error of each failure of the run.
    """

    instanceId: str
    stableIdentityKey: str | None
    displayName: str
    isMember: bool
    runNumber: int
    parentName: str | None
    taskSummary: str | None
    status: Status
    spans: list[tuple[float, float | None, SpanKind]]
    notes: list[SpanNote | None]
    failures: list[tuple[float, str | None]]


class Timeline(TypedDict):
    """The timeline of a session.

    If `whole` is true, `tracks` is complete; otherwise it has only the tracks that changed since the requested version.
    Pass `version` in the next `timelineChanges` request. `turns` has the time and the text of each user prompt.
    """

    tracks: list[Track]
    turns: list[tuple[float, str]]
    version: str
    whole: bool


class Matches(TypedDict):
    """The runs that changed a file (`instanceIds`), and the `stableIdentityKey` of their agents (`identityKeys`)."""

    instanceIds: list[str]
    identityKeys: list[str]
