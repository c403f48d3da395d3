"""Selects which runs of one agent get a card under the "identity" policy. The others are *folded* into a card.

Visible are the live runs, or else the run that was active last, and the runs that have failed since the latest
activation. A live run is *stale* after a long time without an event, and is folded if another is more recent.
"""

import sys
from math import inf
from typing import NamedTuple

from avatar_bridge.engine.state.run import Run

_STALE_AFTER_SECONDS = 300
# The end of a cache's validity when the only visible live run is stale: any event of another run replaces that run.
_VALID_UNTIL_NEXT_UPDATE = sys.float_info.max


class VisibleRun(NamedTuple):
    """A run that has a card, with what it inherits from the folded runs."""

    run: Run
    sort_index: int
    task: str | None
    folded_failure_count: int = 0


VisibleRuns = dict[Run, VisibleRun]


class RunGroup:
    """The runs with one identity key.

    The visible runs are cached. A start or an end takes time proportional to the number of live and failed runs, and
    any other event takes constant time.
    """

    __slots__ = (
        "_cache",
        "_cache_valid_from",
        "_cache_valid_until",
        "_failed_runs",
        "_last_activated_index",
        "_last_active_run",
        "_runs_with_task",
        "live_runs",
        "runs",
    )

    def __init__(self, first_run: Run) -> None:
        self.runs: list[Run] = []  # in order of start
        self.live_runs: dict[Run, None] = {}
        self._runs_with_task: list[Run] = []
        self._failed_runs: dict[Run, None] = {}
        self._last_active_run = first_run
        self._last_activated_index = 0
        self._cache: VisibleRuns | None = None
        # Between these timestamps, no live run becomes stale or stops being stale.
        self._cache_valid_from = 0.0
        self._cache_valid_until = 0.0

    def add_run(self, run: Run) -> None:
        """Append `run`, and set its `number_in_group`."""
        self._cache = None
        self.runs.append(run)
        run.number_in_group = len(self.runs)
        if run.resolved_name.task:
            self._runs_with_task.append(run)

    def update_run(self, run: Run) -> None:
        """Update the group after a change to `run`."""
        is_live = run.is_live
        if self._cache is not None:
            is_still_visible = is_live and run in self.live_runs and run in self._cache
            is_same_activation = run.activated_index <= self._last_activated_index
            if is_still_visible and is_same_activation and self._cache_valid_until != _VALID_UNTIL_NEXT_UPDATE:
                self._cache_valid_until = min(self._cache_valid_until, _get_stale_time(run))
            else:
                self._cache = None
        if is_live:
            self.live_runs[run] = None
        else:
            self.live_runs.pop(run, None)
        if run.status == "failed":
            self._failed_runs[run] = None
        else:
            self._failed_runs.pop(run, None)
        if _get_recency(run) > _get_recency(self._last_active_run):
            self._last_active_run = run
        self._last_activated_index = max(self._last_activated_index, run.activated_index)

    def get_visible_runs(self, now: float) -> VisibleRuns:
        """Return the runs that are visible at `now`, oldest first. It is the same object until they may differ."""
        if self._cache is None or not self._cache_valid_from <= now < self._cache_valid_until:
            self._cache = self._build_visible_runs(now)
            self._set_cache_validity(self._cache, now)
        return self._cache

    def list_folded_runs(self, run: Run, now: float) -> list[Run]:
        """Return the runs that are folded into the card of `run` at `now`."""
        primary_run, visible_runs = self._select_visible_runs(now)
        return [other for other in self.runs if other not in visible_runs] if run is primary_run else []

    def _set_cache_validity(self, visible_runs: VisibleRuns, now: float) -> None:
        first_stale_time = inf
        if len(self.live_runs) > 1:
            first_stale_time = min((_get_stale_time(run) for run in visible_runs if run.is_live), default=inf)
        folded_stale_times = [_get_stale_time(run) for run in self.live_runs if run not in visible_runs]
        if first_stale_time <= now:
            self._cache_valid_from = max([first_stale_time, *folded_stale_times])
            self._cache_valid_until = _VALID_UNTIL_NEXT_UPDATE
        else:
            self._cache_valid_from = max(folded_stale_times, default=-inf)
            self._cache_valid_until = first_stale_time

    def _build_visible_runs(self, now: float) -> VisibleRuns:
        primary_run, runs = self._select_visible_runs(now)
        folded_task = next((run.resolved_name.task for run in reversed(self._runs_with_task) if run not in runs), None)
        visible_runs: VisibleRuns = {}
        for run in sorted(runs, key=lambda run: run.number):
            # The oldest card keeps the position of the group's first run, so that a new run does not move it.
            sort_index = run.number if visible_runs else self.runs[0].number
            task = run.resolved_name.task
            if run is primary_run:
                visible_runs[run] = VisibleRun(
                    run, sort_index, task or folded_task, len(self._failed_runs.keys() - runs)
                )
            else:
                visible_runs[run] = VisibleRun(run, sort_index, task or None)
        return visible_runs

    def _select_visible_runs(self, now: float) -> tuple[Run, set[Run]]:
        """Return the primary run, into whose card the others are folded, and all the visible runs."""
        if self.live_runs:
            most_recent_run = max(self.live_runs, key=_get_recency)
            runs = {run for run in self.live_runs if run is most_recent_run or now < _get_stale_time(run)}
        else:
            runs = {self._last_active_run}
        primary_run = max(runs, key=lambda run: run.activated_index)
        runs.update(run for run in self._failed_runs if run.ended_index > self._last_activated_index)
        return primary_run, runs


def _get_recency(run: Run) -> tuple[int, int]:
    return run.last_active_index, run.number  # one event can end several runs


def _get_stale_time(run: Run) -> float:
    """Return when `run` becomes stale: never, while it has an open call or request."""
    if run.call_tracker.open_calls or run.pending_requests or not run.last_active_at:
        return inf
    return run.last_active_at + _STALE_AFTER_SECONDS
