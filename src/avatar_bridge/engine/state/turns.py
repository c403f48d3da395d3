"""A session's turns: what the user asked, which runs took part, and how the main agent summarized the result.

The end of a background run reactivates the main agent, and its next reply belongs to that run's turn. Squad's
coordinator gives its summary when it starts Scribe, the agent that logs the session. Scribe's end reactivates the
coordinator once more, and that reply is only an acknowledgement.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.common.text import normalize_name, truncate_middle
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.usage.ledger import Ledger, TurnSegment
from avatar_bridge.schema.enums import Status
from avatar_bridge.squad.decisions import Decision

_MAX_ACKNOWLEDGEMENT_LENGTH = 300


@dataclass(slots=True, eq=False)
class Turn:
    """One prompt of the user, and the work that it caused."""

    started_at: float
    task: str | None = None  # the prompt on one line; None for work before the first known prompt
    prompt: str | None = None
    summary: str | None = None
    last_active_at: float = 0
    interruption: tuple[Status, str | None] | None = None  # the main agent's status and error, unless it ended normally
    runs: list[Run] = field(default_factory=list)
    follow_up_runs: list[Run] = field(default_factory=list)  # those of `runs` that started in an earlier turn
    edited_files: dict[tuple[Run, str], None] = field(default_factory=dict)  # an ordered set; includes the main agent's


class RecordedDecision(NamedTuple):
    """A Squad `decision` that `run` wrote at `timestamp`."""

    timestamp: float
    run: Run
    decision: Decision


class InheritedWork(NamedTuple):
    """The part of the main agent's work that a fork has copied from its parent session."""

    tool_call_count: int = 0
    seconds: float = 0.0


class TurnTracker:
    """The turns of a session, the segments to which `ledger` books usage, and the decisions made."""

    def __init__(self, ledger: Ledger, project: Path | None) -> None:
        self.all: list[Turn] = []
        self.segments: list[TurnSegment] = []
        self.decisions: dict[str, RecordedDecision] = {}  # by `Decision.key`
        self.inherited_work = InheritedWork()
        self._ledger = ledger
        self._current_turn: Turn | None = None  # the one on which the main agent works
        self._latest_turn_by_run: dict[Run, Turn] = {}
        # The latest runs to end, about which the main agent may not have been notified yet.
        self._ended_member_run: Run | None = None
        self._ended_scribe_run: Run | None = None
        self._is_summary_current = False  # no member has started or ended since the summary
        self._is_scribe_after_summary = False  # Scribe started after the summary, so a reply extends it
        self._is_acknowledging_scribe = False  # Scribe's end reactivated the main agent
        self._is_reactivated_without_result = False  # by a result that the main agent may have read already
        self._append_segment(TurnSegment(project=project))

    @property
    def latest_task(self) -> str | None:
        """The latest prompt, on one line."""
        return self.all[-1].task if self.all else None

    def begin_turn(self, now: float, task: str, prompt: str) -> None:
        """Begin a turn for the user's `prompt`, of which `task` is one line."""
        self._current_turn = Turn(now, task, truncate_middle(mask_secrets(prompt)))
        self.all.append(self._current_turn)
        self._is_summary_current = self._is_scribe_after_summary = False
        self._is_acknowledging_scribe = self._is_reactivated_without_result = False
        self._ended_scribe_run = None

    def begin_segment(self, session_id: str | None, now: float, event_id: str | None, text: str = "") -> None:
        """Book further usage to a new turn key, which is derived from `now`, `event_id` and `text`.

        The key is stored. If its derivation changed, the history would count each turn twice.
        """
        checksum = crc32(f"{event_id} {text}".encode(errors="replace"))
        turn_key = f"{round(now * 1000):x}-{checksum:x}"
        self._append_segment(TurnSegment(session_id, turn_key, now, self.segments[-1].project))

    def set_project(self, project: Path | None) -> None:
        """Book further usage to `project`."""
        if self.segments[-1].project != project:
            self._append_segment(replace(self.segments[-1], project=project))

    def record_fork(self, main_agent: Run) -> None:
        """Record that all the work of `main_agent` so far was copied from another session."""
        self.inherited_work = InheritedWork(main_agent.call_tracker.call_count, main_agent.total_worked_seconds)

    def add_participant(self, run: Run, now: float) -> None:
        """Add `run`, which has started or been reactivated, to the turn of its parent."""
        turn = self._get_or_create_turn(run.parent, now)
        previous_turn = self._latest_turn_by_run.get(run)
        if previous_turn is None:
            turn.runs.append(run)
        elif previous_turn is not turn and run not in turn.runs:
            turn.runs.append(run)
            turn.follow_up_runs.append(run)
        self._latest_turn_by_run[run] = turn
        self._is_acknowledging_scribe = False
        if _is_scribe_run(run):
            self._is_scribe_after_summary = self._is_summary_current
        else:
            self._is_summary_current = self._is_scribe_after_summary = False

    def record_edit(self, run: Run, path: str, now: float) -> None:
        """Record that `run` edited `path` in its current turn."""
        turn = self._get_or_create_turn(run, now)
        turn.edited_files[run, path] = None
        turn.last_active_at = now

    def record_decision(self, run: Run, decision: Decision, now: float) -> None:
        """Record `decision`. One without text, as from a partial edit, does not replace an earlier version."""
        if decision.text or decision.key not in self.decisions:
            self.decisions[decision.key] = RecordedDecision(now, run, decision)

    def record_run_end(self, run: Run) -> None:
        """Record the end of a `run` that the main agent spawned."""
        if _is_scribe_run(run):
            self._ended_scribe_run = run
        else:
            self._ended_member_run = run
            self._is_summary_current = self._is_scribe_after_summary = self._is_acknowledging_scribe = False

    def record_main_agent_status(self, status: Status, error: str | None, now: float) -> None:
        """Set the current turn's interruption. The latest `status` wins, because an end can be reverted."""
        self._get_or_create_turn(None, now).interruption = None if status in ("done", "working") else (status, error)

    def record_main_agent_reactivation(self) -> None:
        """Record that the main agent continues without a prompt, in the turn of the run whose end caused that."""
        ended_run = self._ended_member_run or self._ended_scribe_run
        if ended_run:
            self._current_turn = self._latest_turn_by_run.get(ended_run, self._current_turn)
        self._is_acknowledging_scribe = ended_run is not None and ended_run is self._ended_scribe_run
        self._is_reactivated_without_result = ended_run is None
        self._is_scribe_after_summary = False
        self._ended_member_run = self._ended_scribe_run = None

    def record_main_agent_work(self) -> None:
        """Record that the main agent does more than fetch a result, so its next reply is a new summary."""
        self._is_acknowledging_scribe = self._is_reactivated_without_result = False

    def record_main_agent_reply(self, text: str, now: float) -> bool:
        """Replace or extend the current turn's summary with `text`. Return False if it is only an acknowledgement."""
        turn = self._get_or_create_turn(None, now)
        is_short = len(text) <= _MAX_ACKNOWLEDGEMENT_LENGTH
        if self._is_acknowledging_scribe and turn.summary and (is_short or len(text) <= len(turn.summary)):
            return False
        is_addendum = self._is_reactivated_without_result and self._is_summary_current and is_short
        if turn.summary and (self._is_scribe_after_summary or is_addendum):
            text = f"{turn.summary}\n\n{text}"
        turn.summary = truncate_middle(text)
        turn.last_active_at = now
        self._is_summary_current = True
        # Copilot reports the end of another turn's run to the main agent only after this reply.
        if self._ended_member_run and self._latest_turn_by_run.get(self._ended_member_run) is turn:
            self._ended_member_run = None
        return True

    def _get_or_create_turn(self, run: Run | None, now: float) -> Turn:
        """Return the latest turn of `run`, or else the current turn."""
        if not self._current_turn:
            self._current_turn = Turn(now)
            self.all.append(self._current_turn)
        return self._latest_turn_by_run.get(run, self._current_turn) if run else self._current_turn

    def _append_segment(self, segment: TurnSegment) -> None:
        self.segments.append(segment)
        self._ledger.turn_segment = segment


def _is_scribe_run(run: Run) -> bool:
    member = run.resolved_name.member
    return _is_scribe(run.resolved_name.display_name, member.role if member else None)


@lru_cache(maxsize=256)
def _is_scribe(name: str, role: str | None) -> bool:
    return normalize_name(role or "") in ("scribe", "sessionlogger") or normalize_name(name).startswith("scribe")
