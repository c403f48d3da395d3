"""Groups a session's runs by agent, and tracks which cards have changed."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.views.cards import build_card
from avatar_bridge.engine.views.folding import RunGroup, VisibleRun, VisibleRuns
from avatar_bridge.schema.cards import Card, MemberView
from avatar_bridge.schema.enums import Policy


@dataclass(slots=True)
class CardChanges:
    """Which cards may differ since the previous `CardIndex.drain_changes`."""

    groups: dict[RunGroup, dict[Run, None]] = field(default_factory=dict)  # each with its changed runs
    extended_groups: set[RunGroup] = field(default_factory=set)  # the groups that gained a run
    is_full_refresh: bool = False  # the roster or the working directory changed


class CardIndex:
    """The run groups of `state`. `grouping_id` changes whenever the groups are rebuilt."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._groups_by_key: dict[str, RunGroup] = {}
        self._groups_by_run: dict[Run, RunGroup] = {}
        self._groups_with_concurrent_runs: dict[RunGroup, None] = {}
        self._changes = CardChanges()
        self._member_views: list[MemberView] | None = None
        self.grouping_id = _generate_grouping_id()

    def get_group(self, run: Run) -> RunGroup:
        """Return the group of `run`, which must have started."""
        self.flush_dirty_runs()
        return self._groups_by_run[run]

    def list_members(self) -> list[MemberView]:
        """Return the active members of the team."""
        self.flush_dirty_runs()
        if self._member_views is None:
            self._member_views = list(self._build_member_views())
        return self._member_views

    def list_groups(self) -> list[RunGroup]:
        """Return every group, in order of its first run."""
        self.flush_dirty_runs()
        return list(dict.fromkeys(self._groups_by_run.values()))

    def get_visible_runs(self, group: RunGroup) -> VisibleRuns:
        """Return the runs of `group` that have a card under the "identity" policy."""
        return group.get_visible_runs(self._state.clock.now)

    def build_group_cards(self, group: RunGroup, policy: Policy, runs: Iterable[Run] | None = None) -> Iterator[Card]:
        """Yield the cards of `group` that are visible under `policy`. If `runs` is given, yield only their cards."""
        if policy == "identity":
            visible_runs = self.get_visible_runs(group)
            for run in visible_runs if runs is None else runs:
                if run in visible_runs:
                    yield build_card(visible_runs[run], group, self._state)
        else:
            for run in group.runs if runs is None else runs:
                yield build_card(VisibleRun(run, run.number, run.resolved_name.task), group, self._state)

    def drain_changes(self) -> CardChanges:
        """Return the changes since the previous call, and clear them."""
        self.flush_dirty_runs()
        changes = self._changes
        self._changes = CardChanges()
        # One of several live runs can become stale through the passage of time, without an event of its own.
        for group in self._groups_with_concurrent_runs:
            changes.groups.setdefault(group, {})
        changes.is_full_refresh |= self._state.changes.has_new_directory
        self._state.changes.has_new_directory = False
        return changes

    def flush_dirty_runs(self) -> None:
        """Update the groups and the usage sums for each run that has changed since the previous call."""
        state_changes = self._state.changes
        if state_changes.has_renamed_runs:
            self._reset_groups()
        for run in sorted(state_changes.dirty_runs, key=attrgetter("number")):
            group = self._groups_by_run.get(run) or self._add_to_group(run)
            was_live = bool(group.live_runs)
            group.update_run(run)
            if was_live != bool(group.live_runs):
                self._member_views = None
            if len(group.live_runs) > 1:
                self._groups_with_concurrent_runs[group] = None
            else:
                self._groups_with_concurrent_runs.pop(group, None)
            self._changes.groups.setdefault(group, {})[run] = None
            self._state.usage.update_run_sums(run.account)
            if not run.is_live:
                state_changes.runs_to_record[run] = None
        state_changes.dirty_runs.clear()

    def _reset_groups(self) -> None:
        """Discard the groups, and mark every run dirty so that it is grouped by its new name."""
        self.grouping_id = _generate_grouping_id()
        self._groups_by_key = {}
        self._groups_by_run = {}
        self._groups_with_concurrent_runs = {}
        self._changes = CardChanges(is_full_refresh=True)
        self._member_views = None
        self._state.changes.has_renamed_runs = False
        self._state.changes.mark_changed(self._state.runs.by_id.values())

    def _add_to_group(self, run: Run) -> RunGroup:
        """Add `run` to the group of its identity key, and return that. A run without a key gets its own group."""
        key = run.resolved_name.identity_key
        group = (self._groups_by_key.get(key) if key else None) or RunGroup(run)
        if key:
            self._groups_by_key[key] = group
        group.add_run(run)
        self._groups_by_run[run] = group
        self._changes.extended_groups.add(group)
        return group

    def _build_member_views(self) -> Iterator[MemberView]:
        for member in self._state.roster.active_members:
            key = member.identity_key
            group = self._groups_by_key.get(key)
            yield {
                "stableIdentityKey": key,
                "agentUuid": member.agent_id,
                "displayName": member.name,
                "role": member.role,
                "live": bool(group and group.live_runs),
            }


def _generate_grouping_id() -> str:
    """Return a random id, so that it also differs between stages."""
    return os.urandom(6).hex()
