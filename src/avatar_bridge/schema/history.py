"""The JSON types of the history, on the socket and in `history --json`."""

from typing import Literal, TypedDict

# `other` is a sub-agent that is no team member. `unattributed` holds the usage that belongs to no known agent.
AgentKind = Literal["member", "other", "main", "unattributed"]


class Figures(TypedDict):
    """A run count and the summed usage. A value that Copilot has not reported is null."""

    runs: int
    tokens: int | None
    credits: float | None
    premiumRequests: float | None


class Total(Figures):
    """The total of all selected runs. If `partial` is true, some usage was not reported, so it is a lower bound."""

    partial: bool


class Group(Figures):
    """The total of one group. `key` is the grouped value, such as an agent or a model."""

    key: str


class AgentHistory(Figures):
    """The totals of one agent.

    `outcomes` counts its runs by status. `typicalSeconds` is the median duration of its runs with the status `done`.
    Only a team member has a `project`.
    """

    displayName: str
    agentUuid: str | None
    kind: AgentKind
    project: str | None
    outcomes: dict[str, int]
    seconds: float
    typicalSeconds: float | None
    toolCalls: int
    lastStartedAt: str


class PastRun(TypedDict):
    """One stored run. `hasLog` is true if its log still exists, and `rewound` if a rewind removed its turn."""

    displayName: str
    agentUuid: str | None
    kind: AgentKind
    task: str | None
    project: str
    sessionId: str | None
    sessionTitle: str | None
    hasLog: bool
    instanceId: str
    startedAt: str
    status: str
    rewound: bool
    model: str | None
    seconds: float
    toolCalls: int
    tokens: int | None
    credits: float | None


class Day(TypedDict):
    """The usage of one day, divided into `parts` by agent or by model."""

    day: str
    parts: list[Group]


class HistoryView(TypedDict):
    """The reply to a `history` request.

    `runs` has the most expensive runs or, for one agent, the latest. `projects` lists every known project.
    """

    total: Total
    days: list[Day]
    agents: list[AgentHistory]
    runs: list[PastRun]
    projects: list[str]
