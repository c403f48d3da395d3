"""The read-only queries that other packages can make on a session."""

from collections.abc import Iterable
from pathlib import Path

from avatar_bridge.engine.state.naming import NamingInputs, ResolvedName
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.views.attention import SessionSummary, build_summary
from avatar_bridge.engine.views.card_index import CardIndex
from avatar_bridge.engine.views.cards import build_session_view
from avatar_bridge.engine.views.costs import Costs, compute_costs
from avatar_bridge.engine.views.details import (
    RetainedDetails,
    RunContext,
    build_details,
    find_other_editors,
    get_retained_details,
)
from avatar_bridge.engine.views.labels import shorten_path
from avatar_bridge.engine.views.overview import Overview, build_overview
from avatar_bridge.engine.views.run_records import RunRecord, build_run_record
from avatar_bridge.engine.views.session_records import SessionRecord, build_session_records
from avatar_bridge.engine.views.timeline import build_tracks
from avatar_bridge.schema.cards import Details, Matches, SessionView, Timeline
from avatar_bridge.squad.roster import Roster

_MAX_EVENT_INDEX_DIGITS = 18  # a version comes from a client, and `int` rejects very long strings


class SessionQueries:
    """Derives views from `state`. It first flushes `card_index`, which also updates the usage sums."""

    def __init__(self, state: SessionState, card_index: CardIndex) -> None:
        self._state = state
        self._card_index = card_index
        self._stage_token = object()  # identifies this stage without keeping it alive

    @property
    def roster(self) -> Roster:
        """The roster of the session's current project."""
        return self._state.roster

    @property
    def has_ended(self) -> bool:
        """Whether Copilot has left the session."""
        return self._state.metadata.has_ended

    @property
    def version(self) -> tuple[object, ...]:
        """A value that differs after any change to the state, and between stages."""
        self._card_index.flush_dirty_runs()
        return self._stage_token, self._state.clock.event_index, self.has_ended, self._card_index.grouping_id

    @property
    def todo_state(self) -> tuple[int, str | None]:
        """The number of calls that may have changed the todos, and the main agent's checklist."""
        return self._state.metadata.todo_call_count, self._state.metadata.checklist

    def build_session_view(self) -> SessionView:
        """Return the state of the main agent, the team and the totals."""
        return build_session_view(self._state, self._card_index.list_members())

    def build_details(self, instance_id: str) -> Details | None:
        """Return the details of the run `instance_id`, or None if there is no such run."""
        self._card_index.flush_dirty_runs()
        run = self._state.runs.by_id.get(instance_id)
        return build_details(run, self._card_index.get_group(run), self._state) if run else None

    def build_timeline_delta(self, version: str, *, since: float = 0) -> Timeline:
        """Return the tracks that may have changed since the timeline with `version`, or all if that is unknown.

        Spans that ended before the timestamp `since` are omitted.
        """
        self._card_index.flush_dirty_runs()
        state = self._state
        grouping_id, _, event_index = version.partition(" ")
        is_complete = grouping_id != self._card_index.grouping_id or not event_index.isdecimal()
        first_index = -1 if is_complete else int(event_index[:_MAX_EVENT_INDEX_DIGITS])
        changed_runs = (
            run
            for run in state.runs.by_id.values()
            if run.is_live or max(run.last_active_index, run.ended_index) >= first_index
        )
        return {
            "tracks": build_tracks(changed_runs, state, since),
            "turns": [(turn.started_at, turn.task) for turn in state.turns.all if turn.task],
            "version": f"{self._card_index.grouping_id} {state.clock.event_index}",
            "whole": is_complete,
        }

    def get_retained_details(self, instance_id: str) -> RetainedDetails:
        """Return the retained details of the run `instance_id`, or of the main agent if there is no such run."""
        return get_retained_details(self._get_run_or_main_agent(instance_id), self._state)

    def find_runs_by_file(self, path_substring: str) -> Matches:
        """Return the runs and agents that have edited a file whose path contains `path_substring`, ignoring case."""
        substring = path_substring.casefold().replace("\\", "/")

        def is_match(path: str) -> bool:
            return substring in shorten_path(path, self._state).casefold().replace("\\", "/")

        runs = [run for run in self._state.runs.by_id.values() if any(map(is_match, run.edited_files))]
        keys = dict.fromkeys(run.resolved_name.identity_key for run in runs)
        return {"instanceIds": [run.instance_id for run in runs], "identityKeys": [key for key in keys if key]}

    def find_other_editors(self, instance_id: str, paths: Iterable[str]) -> dict[str, list[str]]:
        """Return, for each of `paths`, the agents that have edited it, except the agent of the run `instance_id`."""
        self._card_index.flush_dirty_runs()
        return find_other_editors(self._get_run_or_main_agent(instance_id), paths, self._state)

    def build_overview(self, *, since: float = 0, max_turns: int | None = None) -> Overview:
        """Return the overview of the turns with activity after `since`, limited to the latest `max_turns`."""
        self._card_index.flush_dirty_runs()
        return build_overview(self._state, since=since, max_turns=max_turns)

    def compute_costs(self, overview: Overview) -> Costs:
        """Return the usage during the turns of `overview`."""
        self._card_index.flush_dirty_runs()
        return compute_costs(self._state, {turn.number for turn in overview.turns})

    def get_run_context(self, instance_id: str) -> RunContext | None:
        """Return the context of the run `instance_id`, or None if there is no such run. "" is the main agent."""
        state = self._state
        run = state.runs.by_id.get(instance_id) if instance_id else state.main_agent
        if not run:
            return None
        cwd, git_root = (run.cwd, run.git_root) if run.cwd else (state.metadata.cwd, state.metadata.git_root)
        return RunContext(instance_id, run.spawn_call_id, cwd, git_root, state.clock.now, run.is_live)

    def build_summary(self) -> SessionSummary:
        """Return the session's row in the list of sessions."""
        self._card_index.flush_dirty_runs()
        return build_summary(self._state)

    def get_run_record(self, instance_id: str) -> RunRecord | None:
        """Return the record of the run `instance_id`, or None if there is no such run."""
        run = self._state.runs.by_id.get(instance_id)
        return build_run_record(run) if run else None

    def list_recent_run_records(self) -> list[RunRecord]:
        """Return the records of the live runs and of the latest ended ones."""
        return [build_run_record(run) for run in self._state.runs.with_details]

    def list_resolved_names(self) -> list[tuple[NamingInputs, ResolvedName]]:
        """Return the naming inputs and the resolved name of each run that started in the current project."""
        project = self._state.roster.project
        return [
            (run.naming_inputs, run.resolved_name) for run in self._state.runs.by_id.values() if run.project == project
        ]

    def build_session_records(self, default_session_id: str) -> list[SessionRecord]:
        """Return one record for each session in the log. One without a start event gets `default_session_id`."""
        self._card_index.flush_dirty_runs()
        return build_session_records(self._state, default_session_id)

    def is_orphaned_request(self, request_id: str) -> bool:
        """Return whether `request_id` is pending although its run was cancelled."""
        request = self._state.requests.by_key.get(request_id)
        return request is not None and request.is_orphaned

    def get_recent_projects(self) -> set[Path]:
        """Return the projects of the live runs and of the latest ended ones."""
        return {run.project for run in self._state.runs.with_details if run.project}

    def list_shell_ids(self, instance_id: str) -> list[str]:
        """Return the background shells of the run `instance_id` and its descendants. Raises KeyError if unknown."""
        run = self._state.runs.by_id[instance_id]
        return [
            shell_id
            for shell_id, shell in self._state.shells.by_id.items()
            if shell.owner is run or shell.owner.is_descendant_of(run)
        ]

    def drain_run_records(self) -> list[RunRecord]:
        """Return the records of the runs that have started, ended, waited or been prompted since the previous call."""
        self._card_index.flush_dirty_runs()
        return [build_run_record(run) for run in self._state.changes.drain_runs_to_record()]

    def _get_run_or_main_agent(self, instance_id: str) -> Run:
        return self._state.runs.by_id.get(instance_id, self._state.main_agent)
