"""Immutable records of a session for the history, with all usage allocated to a turn, a model and a time."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from avatar_bridge.common.text import replace_control_characters, truncate_line
from avatar_bridge.common.time_range import SLOT_SECONDS
from avatar_bridge.engine.state.run import Period, Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.usage.allocation import AgentTotal, Interval, TimedUsage, UsageShare, allocate_usage
from avatar_bridge.engine.usage.ledger import TurnSegment, UsageAccount, UsageKey
from avatar_bridge.engine.views.labels import get_main_agent_name, shorten_path
from avatar_bridge.engine.views.run_records import RunRecord, build_run_record
from avatar_bridge.engine.views.worked_time import list_worked_periods

AgentRecordKind = Literal["run", "main", "unattributed"]
UNATTRIBUTED_NAME = "Not attributed"
_MAX_ENTRY_AMOUNT = 2**50  # so that an implausible amount cannot overflow the sums in the store


class UsageEntry(NamedTuple):
    """The usage of one agent with one model in one 15-minute slot. `run_count` is 1 in the entry of a run's start."""

    turn_segment: TurnSegment
    model: str | None
    timestamp: float
    run_count: int
    tokens: int
    nano_credits: int
    milli_premium: int
    calls: TimedUsage  # the three amounts, by timestamp
    estimated_interval: Interval | None  # the interval within which the timestamps of `calls` are estimates


class WorkRecord(NamedTuple):
    """When an agent worked, and when it called tools."""

    periods: Sequence[Period] = ()
    tool_call_times: Sequence[float] = ()


class AgentUsageRecord(NamedTuple):
    """The usage of a run. For the main agent and for unattributed usage, `run` is a synthetic record."""

    kind: AgentRecordKind
    run: RunRecord
    files: list[str]
    entries: list[UsageEntry]
    work: WorkRecord = WorkRecord()


class SessionRecord(NamedTuple):
    """One session. `directory` is its first working directory, and `repository_root` is that directory's."""

    session_id: str
    title: str | None
    branch: str | None
    directory: str | None
    repository_root: str | None
    head_commit: str | None
    project: Path | None
    started_at: float
    last_event_at: float
    has_ended: bool
    is_partial: bool  # its total is a lower bound
    has_logged_calls: bool  # the log records every model call
    rewound_usage_included_until: float  # its total includes the usage that was rewound up to this timestamp
    rewinds: list[Interval]  # each encloses rewound turns whose usage the total lacks
    start_times_by_turn_key: dict[str, float]  # the start of each turn, by turn key
    agent_records: list[AgentUsageRecord]


def build_session_records(state: SessionState, default_session_id: str) -> list[SessionRecord]:
    """Return one record, or several for a joined log. A session whose start was not seen gets `default_session_id`."""
    unattributed_account = UsageAccount()
    entries = build_usage_entries(state, unattributed_account)
    main_entries, unattributed_entries = entries[state.main_agent.account], entries[unattributed_account]
    run_records: dict[str | None, list[AgentUsageRecord]] = defaultdict(list)
    for run in state.runs.by_id.values():
        run_entries = [*session_entries for session_entries in entries[run.account].values()]
        work = WorkRecord(list_worked_periods(run), run.tool_call_times[:])
        run_records[run.session_id].append(
            AgentUsageRecord("run", build_run_record(run), _list_edited_paths(run, state), run_entries, work)
        )
    segments_by_session: dict[str | None, list[TurnSegment]] = defaultdict(list)
    for segment in state.turns.segments:
        segments_by_session[segment.session_id].append(segment)

    records: list[SessionRecord] = []
    for logged_id, segments in segments_by_session.items():
        if not (logged_id or run_records[None] or main_entries[None]):
            continue
        is_first = not records
        record = _build_empty_record(state, segments, logged_id or default_session_id, is_first=is_first)
        record.agent_records.extend(run_records[logged_id])
        record.agent_records.extend(
            _build_non_run_records(
                state, record, main_entries[logged_id], unattributed_entries[logged_id], is_first=is_first
            )
        )
        records.append(record)
    return records


def _build_empty_record(
    state: SessionState, segments: list[TurnSegment], session_id: str, *, is_first: bool
) -> SessionRecord:
    """Return the record of the session with the turn `segments`, with no agent records yet."""
    metadata, logged_id = state.metadata, segments[0].session_id
    started_at, context = metadata.starts.get(logged_id) or (segments[0].started_at, None)
    return SessionRecord(
        session_id=replace_control_characters(session_id),  # SQLite's JSON functions truncate a string at a NUL
        title=metadata.title if is_first else None,
        branch=truncate_line(context.branch) if context and logged_id != metadata.session_id else metadata.branch,
        directory=context.cwd if context else metadata.cwd,
        repository_root=context.git_root if context else metadata.git_root,
        head_commit=context.head_commit if context else None,
        project=next((segment.project for segment in segments if segment.project), None),
        started_at=started_at,
        last_event_at=state.clock.now,
        has_ended=metadata.has_ended,
        is_partial=state.usage.get_breakdown().is_partial,
        has_logged_calls=state.usage.has_logged_calls,
        rewound_usage_included_until=state.usage.rewound_usage_included_until,
        rewinds=state.usage.list_rewinds(logged_id),
        start_times_by_turn_key={segment.turn_key: segment.started_at for segment in reversed(segments)},
        agent_records=[],
    )


def _build_non_run_records(
    state: SessionState,
    session: SessionRecord,
    main_entries: list[UsageEntry],
    unattributed_entries: list[UsageEntry],
    *,
    is_first: bool,
) -> tuple[AgentUsageRecord, AgentUsageRecord]:
    """Return the records of the main agent and of the unattributed usage in `session`.

    The main agent's time, tool calls and files all go to the first session of a joined log.
    """
    main_agent, inherited_work = state.main_agent, state.turns.inherited_work
    main_run = build_run_record(main_agent)._replace(
        key=f"main/{session.session_id}",
        name=get_main_agent_name(state),
        task=session.title,
        project=session.project,
        started_at=session.started_at,
        worked_seconds=0,
        tool_call_count=0,
    )
    unattributed_run = main_run._replace(
        key=f"rest/{session.session_id}", name=UNATTRIBUTED_NAME, task=None, model=None
    )
    paths, work = [], WorkRecord()
    if is_first:
        paths, work = _list_edited_paths(main_agent, state), _build_main_work_record(state, session.started_at)
        main_run = main_run._replace(
            worked_seconds=max(0, main_agent.total_worked_seconds - inherited_work.seconds),
            tool_call_count=main_agent.call_tracker.call_count - inherited_work.tool_call_count,
        )
    return (
        AgentUsageRecord("main", main_run, paths, main_entries, work),
        AgentUsageRecord("unattributed", unattributed_run, [], unattributed_entries),
    )


def _list_edited_paths(run: Run, state: SessionState) -> list[str]:
    return list(dict.fromkeys(shorten_path(path, state) for path in run.edited_files))


def _build_main_work_record(state: SessionState, started_at: float) -> WorkRecord:
    """Return the main agent's work, without what a fork that began at `started_at` has copied."""
    copied_call_count, copied_seconds = state.turns.inherited_work
    periods = list_worked_periods(state.main_agent, since=started_at if copied_seconds else 0)
    return WorkRecord(periods, state.main_agent.tool_call_times[copied_call_count:])


def build_usage_entries(
    state: SessionState, unattributed_account: UsageAccount
) -> dict[UsageAccount, dict[str | None, list[UsageEntry]]]:
    """Return each account's entries, by session id. `unattributed_account` gets the unattributed usage."""
    usage, main_agent = state.usage, state.main_agent
    breakdown, ledger = usage.get_breakdown(), usage.ledger
    totals = {
        run.account: AgentTotal((*run.account.amount, 0), run.model, run.turn_segment, run.started_at)
        for run in state.runs.by_id.values()
    }
    unattributed_total = AgentTotal(
        (*breakdown.unattributed, 0),
        None,
        ledger.turn_segment,
        ledger.last_usage_at or state.metadata.started_at,
        is_run=False,
    )
    totals |= {
        main_agent.account: unattributed_total._replace(
            amounts=(*breakdown.main, usage.milli_premium), model=main_agent.model
        ),
        unattributed_account: unattributed_total,
    }
    shares = allocate_usage(ledger, totals)
    run_start_times: dict[UsageKey, float] = {}
    for run in state.runs.by_id.values():
        key = UsageKey(run.account, run.model, run.turn_segment, run.started_at // SLOT_SECONDS)
        run_start_times[key] = run.started_at
        shares.setdefault(key, UsageShare())
    entries: dict[UsageAccount, dict[str | None, list[UsageEntry]]] = defaultdict(lambda: defaultdict(list))
    for key, share in shares.items():
        calls, at = share.calls, run_start_times[key] if key in run_start_times else min(share.calls)
        amounts = [sum(column) for column in zip((0, 0, 0), *calls.values(), strict=True)]
        if max(amounts) > _MAX_ENTRY_AMOUNT:
            amounts = [min(amount, _MAX_ENTRY_AMOUNT) for amount in amounts]
            calls = {time: [min(amount, _MAX_ENTRY_AMOUNT) for amount in call] for time, call in calls.items()}
        tokens, credits, premium = amounts
        entry = UsageEntry(
            key.turn_segment,
            key.model,
            at,
            key in run_start_times,
            tokens,
            credits,
            premium,
            calls,
            share.estimated_interval,
        )
        entries[key.account][key.turn_segment.session_id].append(entry)
    return entries
