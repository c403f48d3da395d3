"""The expected state, derived from the simulation's own actions and never from the product."""

from copy import deepcopy
from dataclasses import dataclass, field

from tests.support.lab.probe import Probe

LIVE_STATUSES = ("working", "waiting")


def is_question(request):
    """Return whether the request name `request` is that of a question, not of a permission."""
    return request.startswith("question")


@dataclass
class Usage:
    """The expected usage of one agent."""

    calls: int = 0  # without compactions
    tokens: int = 0
    credits: float = 0


@dataclass(eq=False)
class Run:
    """The expected state of one run."""

    name: str
    parent: Run | None
    is_sync: bool
    id: str | None = None  # Copilot's agent id
    status: str = "working"
    alternative_statuses: set[str] = field(default_factory=set)  # other statuses that Copilot's log now justifies
    request: str | None = None
    can_reactivate: bool = True

    def set_status(self, status, request=None):
        """Set the only acceptable status, and the pending `request`."""
        self.status, self.request, self.alternative_statuses = status, request, set()


@dataclass
class PromptCheckpoint:
    """The state before a prompt, which a rewind restores."""

    text: str
    statuses: dict[Run, set[str]]
    usage: dict[str, Usage]


@dataclass(eq=False)
class Session:
    """The expected state of one Copilot session."""

    name: str  # also its main agent's
    id: str
    probe: Probe | None  # None while Copilot does not have it open
    runs: list[Run] = field(default_factory=list)
    rewound_runs: list[Run] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)  # by the name of a run or of the main agent
    prompts: list[PromptCheckpoint] = field(default_factory=list)
    request: str | None = None  # the main agent's
    orphaned_requests: list[str] = field(default_factory=list)  # the dialog of a stopped run stays open

    @property
    def live_runs(self):
        """The runs that are working or waiting."""
        return [run for run in self.runs if run.status in LIVE_STATUSES]

    @property
    def requests(self):
        """The names of all requests that have a dialog in the terminal."""
        return [owner.request for owner in (self, *self.runs) if owner.request] + self.orphaned_requests

    @property
    def thinking_runs(self):
        """The runs that wait for the model."""
        return [run for run in self.runs if run.status == "working" and not self.list_awaited_runs(run)]

    @property
    def is_busy(self):
        """Whether the main agent is in the middle of a turn."""
        return bool(self.request or self.list_awaited_runs(None))

    def list_awaited_runs(self, parent):
        """Return the live sync runs that block `parent`, or the main agent if it is None."""
        return [run for run in self.live_runs if run.parent is parent and run.is_sync]

    def add_usage(self, name, tokens, credits):
        """Add one model call to the usage of the agent `name`."""
        usage = self.usage.setdefault(name, Usage())
        usage.calls += tokens > 0
        usage.tokens += tokens
        usage.credits += credits

    def end_run(self, run, status):
        """End `run` with `status`. Its pending request becomes orphaned."""
        if run.request:
            self.orphaned_requests.append(run.request)
        run.set_status(status)
        run.can_reactivate = status == "done"

    def stop_run(self, run):
        """Cancel `run` and its descendants."""
        self.end_run(run, "cancelled")
        for child in self.live_runs:
            if child.parent is run:
                self.stop_run(child)

    def end_all_runs(self, status):
        """End every live run with `status`, and drop all requests."""
        for run in self.live_runs:
            self.end_run(run, status)
        self.request, self.orphaned_requests = None, []

    def close(self, status):
        """Record that Copilot has closed the session, which ends its live runs with `status`."""
        self.end_all_runs(status)
        self.probe = None
        for run in self.runs:
            run.can_reactivate = False

    def add_prompt(self, text):
        """Save a checkpoint before the prompt `text`."""
        statuses = {run: {run.status, *run.alternative_statuses} for run in self.runs if run.id}
        self.prompts.append(PromptCheckpoint(text, statuses, deepcopy(self.usage)))
        for run in self.runs:
            if run.status == "interrupted":
                run.alternative_statuses.add("cancelled")  # at a prompt, Copilot closes what a crash left open

    def rewind(self):
        """Restore the last checkpoint."""
        prompt = self.prompts.pop()
        self.usage = prompt.usage
        self.rewound_runs += [run for run in self.runs if run not in prompt.statuses]
        self.runs = list(prompt.statuses)
        for run, earlier_statuses in prompt.statuses.items():
            if earlier_statuses & set(LIVE_STATUSES):
                # Its end is cut from the log. Copilot's list may still have it, as idle if it was denied.
                run.alternative_statuses |= {"interrupted", "done"} if run.status == "cancelled" else {"interrupted"}
            else:
                run.alternative_statuses |= earlier_statuses
