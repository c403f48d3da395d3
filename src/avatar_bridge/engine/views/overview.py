"""The overview of a session: its turns, its decisions and its pending requests. The report is rendered from it."""

from typing import NamedTuple

from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot.paths import anonymize_path, is_session_file
from avatar_bridge.copilot.requests import RequestType
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.state.turns import Turn
from avatar_bridge.engine.views.labels import format_trouble, get_display_name, get_run_error
from avatar_bridge.schema.enums import Status


class RunOverview(NamedTuple):
    """What a run, or the main agent, has done. It contains no command line."""

    instance_id: str
    name: str
    task: str | None
    status: Status
    error: str | None
    trouble: str | None  # as on its card
    pending_requests: list[tuple[RequestType, str | None]]  # with the subject of a question or plan
    files: list[str]  # edited in one turn
    worked_seconds: float
    is_follow_up: bool  # the run started in an earlier turn


class TurnOverview(NamedTuple):
    """One turn. `number` counts from 1."""

    number: int
    started_at: float
    prompt: str | None
    summary: str | None
    interruption: tuple[Status, str | None] | None  # the main agent's status and error, unless it ended normally
    runs: list[RunOverview]
    main_files: list[str]  # edited by the main agent


class DecisionOverview(NamedTuple):
    """A Squad decision, with the id and name of the run that wrote it."""

    timestamp: float
    instance_id: str
    name: str
    title: str
    text: str | None


class Overview(NamedTuple):
    """The main agent, and the selected turns and decisions."""

    main: RunOverview
    turns: list[TurnOverview]
    turn_count: int  # including those that are not selected
    decisions: list[DecisionOverview]


def build_overview(state: SessionState, *, since: float = 0, max_turns: int | None = None) -> Overview:
    """Return the overview of the turns with activity after `since`, limited to the latest `max_turns`."""
    numbered_turns = [
        (number, turn)
        for number, turn in enumerate(state.turns.all, 1)
        if not since or _get_last_active_time(turn) >= since
    ]
    if max_turns:
        numbered_turns = numbered_turns[-max_turns:]
    return Overview(
        main=_build_run_overview(state.main_agent, state, []),
        turns=[_build_turn_overview(number, turn, state) for number, turn in numbered_turns],
        turn_count=len(state.turns.all),
        decisions=[
            DecisionOverview(timestamp, run.instance_id, get_display_name(run, state), decision.title, decision.text)
            for timestamp, run, decision in state.turns.decisions.values()
            if timestamp >= since
        ],
    )


def _get_last_active_time(turn: Turn) -> float:
    return max(turn.started_at, turn.last_active_at, *(run.last_active_at for run in turn.runs))


def _build_turn_overview(number: int, turn: Turn, state: SessionState) -> TurnOverview:
    files_by_run: dict[Run, list[str]] = {}
    for run, path in turn.edited_files:
        if not is_session_file(path):
            files_by_run.setdefault(run, []).append(anonymize_path(path, state.metadata.find_repository_root(path)))
    return TurnOverview(
        number=number,
        started_at=turn.started_at,
        prompt=turn.prompt,
        summary=turn.summary,
        interruption=turn.interruption,
        runs=[
            _build_run_overview(run, state, files_by_run.get(run, []), is_follow_up=run in turn.follow_up_runs)
            for run in turn.runs
        ],
        main_files=files_by_run.get(state.main_agent, []),
    )


def _build_run_overview(run: Run, state: SessionState, files: list[str], *, is_follow_up: bool = False) -> RunOverview:
    requests = {request.deduplication_key: request for request in run.pending_requests.values()}
    return RunOverview(
        instance_id=run.instance_id,
        name=get_display_name(run, state),
        task=run.resolved_name.task,
        status=run.status,
        error=truncate_line(get_run_error(run)),
        trouble=format_trouble(run, state, include_command=False),
        pending_requests=[
            (request.type, truncate_line(request.subject) if request.type.kind in ("question", "plan") else None)
            for request in requests.values()
        ],
        files=list(dict.fromkeys(files)),
        worked_seconds=run.total_worked_seconds,
        is_follow_up=is_follow_up,
    )
