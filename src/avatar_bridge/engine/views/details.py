"""The details of one run, as far as the session state retains them. `review/` reads the rest from the log."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from avatar_bridge.common.timestamps import format_optional_timestamp
from avatar_bridge.copilot.paths import normalize_path
from avatar_bridge.engine.state.run import Run, RunDetails
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.views.cards import build_card
from avatar_bridge.engine.views.folding import RunGroup, VisibleRun
from avatar_bridge.engine.views.labels import get_display_name, get_run_error, shorten_path
from avatar_bridge.engine.views.tool_calls import build_call_view, resolve_call_label
from avatar_bridge.schema.cards import CallView, Details, OtherRun

_MAX_OTHER_RUNS = 50


class RunContext(NamedTuple):
    """What is needed to find a run's events in the log and to interpret their paths."""

    instance_id: str  # empty for the main agent
    spawn_call_id: str | None
    cwd: str | None
    git_root: str | None
    now: float  # the timestamp of the session's latest event
    is_live: bool

    @property
    def is_identified_by_spawn_call(self) -> bool:
        """Whether the run's id is the id of its spawn call, as up to Copilot CLI 1.0.70."""
        return self.instance_id == self.spawn_call_id


class RetainedDetails(NamedTuple):
    """What the session state retains of the work of a run or of the main agent."""

    prompt: str | None
    reply: str | None
    calls: list[CallView]  # the latest calls, and the long ones before them
    call_count: int
    files: list[str]


def get_retained_details(run: Run, state: SessionState) -> RetainedDetails:
    """Return the retained details of `run`. The main agent's prompt is that of the latest turn."""
    details = run.details or RunDetails()
    return RetainedDetails(
        prompt=state.turns.all[-1].prompt if run is state.main_agent and state.turns.all else details.prompt,
        reply=details.reply,
        calls=[
            build_call_view(call, resolve_call_label(call, state))
            for call in run.list_calls()
            if call.merged_count == 1
        ],
        call_count=run.call_tracker.call_count,
        files=[shorten_path(path, state) for path in run.edited_files],
    )


def build_details(run: Run, group: RunGroup, state: SessionState) -> Details:
    """Return the details of `run`, with the latest other runs of its `group`."""
    retained = get_retained_details(run, state)
    folded_runs = set(group.list_folded_runs(run, state.clock.now))
    other_runs = islice((other for other in reversed(group.runs) if other is not run), _MAX_OTHER_RUNS)
    return {
        "card": build_card(VisibleRun(run, run.number, run.resolved_name.task), group, state),
        "kept": run.details is not None,
        "prompt": retained.prompt,
        "result": retained.reply if run.status == "done" else None,
        "error": get_run_error(run),
        "calls": retained.calls,
        "files": retained.files,
        "otherRuns": [_build_other_run(other, is_folded=other in folded_runs) for other in other_runs],
    }


def find_other_editors(run: Run, paths: Iterable[str], state: SessionState) -> dict[str, list[str]]:
    """Return, for each of `paths`, the names of the agents that have edited it, except the agent of `run`."""
    session_cwd = state.metadata.cwd
    requested_paths = {normalize_path(path, run.cwd or session_cwd): path for path in paths}
    if not requested_paths:
        return {}
    names_by_path: dict[str, dict[str, None]] = {path: {} for path in requested_paths.values()}
    identity_key = run.resolved_name.identity_key
    for other in (state.main_agent, *state.runs.by_id.values()):
        is_same_agent = other is run or (identity_key and other.resolved_name.identity_key == identity_key)
        if other.edited_files and not is_same_agent:
            edited_paths = (normalize_path(path, other.cwd or session_cwd) for path in other.edited_files)
            for normalized_path in requested_paths.keys() & edited_paths:
                names_by_path[requested_paths[normalized_path]][get_display_name(other, state)] = None
    return {path: list(names) for path, names in names_by_path.items()}


def _build_other_run(run: Run, *, is_folded: bool) -> OtherRun:
    return {
        "instanceId": run.instance_id,
        "taskSummary": run.resolved_name.task,
        "status": run.status,
        "startedAt": format_optional_timestamp(run.started_at),
        "folded": is_folded,
    }
