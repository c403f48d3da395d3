"""The runs of a session, and the indexes over them."""

from collections import Counter, deque

from msgspec import Struct

from avatar_bridge.common.containers import insert_bounded
from avatar_bridge.common.ids import CallId, InstanceId
from avatar_bridge.engine.state.changes import ChangeSet
from avatar_bridge.engine.state.naming import AgentLabels
from avatar_bridge.engine.state.retention import drop_details
from avatar_bridge.engine.state.run import Run, RunDetails
from avatar_bridge.engine.usage.ledger import UsageAccount

_MAX_RUNS_WITH_DETAILS = 200  # exceeded only by live runs
_MAX_EVICTIONS_PER_RUN = 2  # bounds the cost of a run's start when most runs are live
_MAX_PENDING_SPAWNS = 2048
_MAX_UNSTARTED_RUNS = 256
# An end event follows a final reply within milliseconds, but about 2% of runs never get one.
_END_EVENT_TIMEOUT_SECONDS = 5


class SpawnArguments(Struct, frozen=True):
    """What a spawn call, such as `task`, says about the run that it is about to start."""

    parent: Run | None
    main_agent_labels: AgentLabels
    name: str | None = None
    description: str | None = None
    prompt: str | None = None
    agent_type: str | None = None
    mode: str | None = None


class RunRegistry:
    """Every run of a session. The main agent is a `Run` too, but is not in `by_id`. Dicts of None are ordered sets."""

    def __init__(self, main_account: UsageAccount, changes: ChangeSet) -> None:
        self.main_agent = Run(InstanceId(""), lifecycle_status="done", details=RunDetails(), account=main_account)
        self.by_id: dict[str, Run] = {}  # the started runs, in order of start
        self.by_spawn_call_id: dict[str | None, Run] = {}
        self.live: dict[Run, None] = {}  # working, or waiting for the user
        self.with_details: deque[Run] = deque()
        self.with_repeated_failures: dict[Run, None] = {}  # may include the main agent
        self.awaiting_end_event: dict[Run, float] = {}  # with the timestamp of each run's final reply
        self.end_event_deadline = 0.0  # no later than the first timeout in `awaiting_end_event`
        self.has_failures = False  # a run, or a turn of the main agent, has failed
        self.tool_call_count = 0  # of all runs and the main agent
        self._changes = changes
        self._unstarted: dict[str, Run] = {}
        self._pending_spawns: dict[CallId | None, SpawnArguments] = {}
        self._live_name_counts: Counter[str] | None = None  # computed on demand

    def get_or_create_unstarted(self, owner_id: str) -> Run:
        """Return the run for an `owner_id` that is not in `by_id`: a spawn call's id, or a run that is yet to start."""
        run = self.by_spawn_call_id.get(owner_id) or self._unstarted.get(owner_id)
        if not run:
            run = Run(InstanceId(owner_id))
            insert_bounded(self._unstarted, owner_id, run, _MAX_UNSTARTED_RUNS)
        return run

    def discard_unstarted(self) -> None:
        """Discard the runs whose start event never came."""
        self._unstarted.clear()

    def register(self, run: Run) -> None:
        """Add `run`, which has just started, and assign its number."""
        self._unstarted.pop(run.instance_id, None)
        self.by_id[run.instance_id] = run
        run.number = len(self.by_id)

    def bind_spawn_call(self, call_id: CallId, run: Run) -> None:
        """Record that the call `call_id` started `run`."""
        self.by_spawn_call_id[call_id] = run

    def add_spawn(self, call_id: CallId | None, spawn: SpawnArguments) -> None:
        """Keep `spawn` until the run of `call_id` starts."""
        insert_bounded(self._pending_spawns, call_id, spawn, _MAX_PENDING_SPAWNS)

    def pop_spawn(self, call_id: CallId | None) -> SpawnArguments | None:
        """Remove and return the arguments of the spawn call `call_id`, or return None if it was not seen."""
        return self._pending_spawns.pop(call_id, None)

    def record_change(self, run: Run) -> None:
        """Update the indexes after a change to `run`, such as of its status, and mark its card and record outdated."""
        if not run.is_started_subagent:
            return
        self._changes.dirty_runs[run] = None
        self._changes.runs_to_record[run] = None
        self._live_name_counts = None
        if run.lifecycle_status != "working" and not run.pending_requests:
            self.live.pop(run, None)
            return
        self.live[run] = None
        if run.details is None:
            self._allocate_details(run)

    def record_rename(self) -> None:
        """Record that the name of one or more runs has changed."""
        self._changes.has_renamed_runs = True
        self._live_name_counts = None

    def record_failure(self, run: Run, timestamp: float, error: str | None) -> None:
        """Record that `run` failed at `timestamp` with `error`."""
        run.failure_history = (*run.failure_history, (timestamp, error))
        self.has_failures = True

    def count_tool_call(self, run: Run, timestamp: float) -> None:
        """Count a tool call that `run` started at `timestamp`."""
        run.tool_call_times.append(timestamp)
        self.tool_call_count += 1

    def update_repeated_failures(self, run: Run) -> None:
        """Add `run` to `with_repeated_failures` or remove it, after a change to its failure counter."""
        if run.repeated_failure and (run.is_started_subagent or run is self.main_agent):
            self.with_repeated_failures[run] = None
        else:
            self.with_repeated_failures.pop(run, None)

    def expect_end_event(self, run: Run, now: float) -> None:
        """Start the timeout for the end event of `run`, which gave its final reply at `now`."""
        deadline = now + _END_EVENT_TIMEOUT_SECONDS
        self.end_event_deadline = min(self.end_event_deadline, deadline) if self.awaiting_end_event else deadline
        self.awaiting_end_event[run] = now

    def cancel_end_timeout(self, run: Run) -> None:
        """Stop waiting for the end event of `run`, which has ended or continues."""
        self.awaiting_end_event.pop(run, None)

    def list_overdue_runs(self, now: float) -> list[Run]:
        """Return the runs whose end event has timed out at `now`."""
        return [
            run for run, replied_at in self.awaiting_end_event.items() if now - replied_at > _END_EVENT_TIMEOUT_SECONDS
        ]

    def update_end_event_deadline(self) -> None:
        """Set `end_event_deadline` to the first timeout that remains."""
        self.end_event_deadline = min(self.awaiting_end_event.values(), default=0) + _END_EVENT_TIMEOUT_SECONDS

    def count_live_runs(self, display_name: str) -> int:
        """Return how many live runs are named `display_name`."""
        if self._live_name_counts is None:
            self._live_name_counts = Counter(run.resolved_name.display_name for run in self.live)
        return self._live_name_counts[display_name]

    def _allocate_details(self, run: Run) -> None:
        """Give `run` its details, and drop those of the oldest ended runs above the limit."""
        run.details = RunDetails()
        self.with_details.append(run)
        for _ in range(min(_MAX_EVICTIONS_PER_RUN, len(self.with_details) - _MAX_RUNS_WITH_DETAILS)):
            oldest = self.with_details.popleft()
            if oldest.is_live:
                self.with_details.append(oldest)
            else:
                drop_details(oldest)
