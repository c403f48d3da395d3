"""The members of a team, and lookup by name or alias."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Literal

from avatar_bridge.common.ids import AgentId
from avatar_bridge.common.text import normalize_name

DEFAULT_COORDINATOR = "Squad"
_TRAILING_PARENTHESES = re.compile(r"\([^()]*\)$")

# What defines an agent: the checkout's team files, another git revision's, a charter alone, or the personal squad.
AgentOrigin = Literal["team", "revision", "charter", "personal"]


@dataclass(frozen=True, slots=True)
class Member:
    """One agent of a team. Times are seconds since 1970."""

    name: str
    role: str | None = None
    tagline: str | None = None  # the one-line description in its charter
    directory_name: str | None = None  # of its charter
    is_retired: bool = False
    slots: tuple[str, ...] = ()  # its casting slots, such as `tester`, and roles; each serves as an alias
    earlier_names: tuple[str, ...] = ()
    registry_key: str | None = None
    created_at: float | None = None
    retired_at: float | None = None
    agent_id: AgentId | None = None
    earlier_name_end_times: tuple[tuple[str, float], ...] = ()  # each earlier name, with the time of its rename
    may_be_reinstated: bool = False  # a stored agent that may be identical to a retired agent of the same name
    origin: AgentOrigin = "team"

    @property
    def own_names(self) -> tuple[str, ...]:
        """Its display name, that name without a trailing remark in parentheses, and its charter directory's name."""
        return (self.name, _TRAILING_PARENTHESES.sub("", self.name).rstrip(), self.directory_name or self.name)

    @property
    def identity_key(self) -> str:
        """The key that groups its runs: `agent_id`, or else one that is derived from its name."""
        return self.agent_id or f"{'retired' if self.is_retired else 'member'}:{normalize_name(self.name) or self.name}"


class _NameIndex:
    """The current and the former holders of each normalized name."""

    def __init__(self) -> None:
        self.current_holders: dict[str, Member | None] = {}  # None for a name that several members claim
        self.former_holders: dict[str, list[tuple[float, Member]]] = defaultdict(list)  # (end time, member)

    def claim_names(self, members: Iterable[Member], get_names: Callable[[Member], Iterable[str]]) -> None:
        """Assign each unclaimed name from `get_names` to its member, or to None if several `members` have it."""
        claims: dict[str, Member | None] = {}
        for member in members:
            for key in {normalize_name(name) for name in get_names(member)} - {""}:
                claims[key] = None if key in claims else member
        self.current_holders = claims | self.current_holders

    def find_holder(self, key: str, timestamp: float | None) -> Member | None:
        """Return the member that held the name `key` at `timestamp`, or that holds it now if that is None."""
        if timestamp is not None:
            holders = [(until, member) for until, member in self.former_holders.get(key, ()) if timestamp < until]
            if holders:
                return min(holders, key=itemgetter(0))[1]
        return self.current_holders.get(key)


class Roster:
    """A team's `members`, indexed by name and alias.

    A name that an active and a retired member share resolves to the active one, except at times when the retired one
    held it. `unlisted` holds the agents that may name a run although `team.md` has no row for them. They are not
    `members`.
    """

    def __init__(
        self,
        members: Iterable[Member] = (),
        *,
        team_name: str | None = None,
        coordinator: str | None = None,
        project: Path | None = None,
        unlisted: Iterable[Member] = (),
    ) -> None:
        self.project = project
        self.members = tuple(members)
        self.unlisted = tuple(unlisted)
        self.team_name = team_name
        self.coordinator = coordinator
        self._coordinator_keys = {
            normalize_name(DEFAULT_COORDINATOR),
            normalize_name(coordinator or DEFAULT_COORDINATOR),
        }
        self.active_members = [member for member in self.members if not member.is_retired]
        self._retired_members = [member for member in self.members if member.is_retired]
        self._role_counts = Counter((member.is_retired, normalize_name(member.role or "")) for member in self.members)

        # An earlier claim has precedence over a later one.
        self._names = _NameIndex()
        self._aliases = _NameIndex()
        self._names.claim_names(self.active_members, lambda member: [member.name])
        self._names.claim_names(self.active_members, lambda member: member.own_names)
        self._aliases.claim_names(self.active_members, self._list_claimed_aliases)
        self._index_former_holders()
        active_alias_keys = set(self._aliases.current_holders)
        self._names.claim_names(
            self._retired_members,
            lambda member: [name for name in member.own_names if normalize_name(name) not in active_alias_keys],
        )
        self._aliases.claim_names(
            self._retired_members, lambda member: [*self._list_claimed_aliases(member), *member.own_names]
        )

        self._unlisted_names = _NameIndex()
        self._unlisted_aliases = _NameIndex()
        self._unlisted_names.claim_names(self.unlisted, lambda agent: [agent.name])
        self._unlisted_names.claim_names(self.unlisted, lambda agent: agent.own_names)
        self._unlisted_aliases.claim_names(self.unlisted, lambda agent: agent.slots)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Roster) and self._comparison_key == other._comparison_key)

    def __hash__(self) -> int:
        return hash(self.members)

    @property
    def _comparison_key(self) -> tuple[object, ...]:
        return self.members, self.team_name, self.coordinator, self.project, self.unlisted

    def replace_unlisted(self, unlisted: Iterable[Member]) -> Roster:
        """Return a roster with the same members, whose unlisted agents are `unlisted`."""
        if (unlisted := tuple(unlisted)) == self.unlisted:
            return self
        return Roster(
            self.members,
            team_name=self.team_name,
            coordinator=self.coordinator,
            project=self.project,
            unlisted=unlisted,
        )

    def find_unlisted_by_name(self, text: str, *origins: AgentOrigin) -> Member | None:
        """Return the unlisted agent whose name or charter directory is `text`, if it has one of `origins`."""
        agent = self._unlisted_names.find_holder(normalize_name(text), None) if self.unlisted else None
        return agent if agent and agent.origin in origins else None

    def find_unlisted_by_alias(self, text: str) -> Member | None:
        """Return the only unlisted agent that has the alias `text`, or None."""
        return self._unlisted_aliases.find_holder(normalize_name(text), None) if self.unlisted else None

    def claims_name(self, text: str) -> bool:
        """Return whether `text` is a name or an alias of the coordinator or of any member, even a shared one."""
        key = normalize_name(text)
        return (
            key in self._names.current_holders or key in self._aliases.current_holders or key in self._coordinator_keys
        )

    def find_by_name(self, text: str, timestamp: float | None = None) -> Member | None:
        """Return the member whose name or charter directory is `text`, now or at `timestamp`. None if not unique."""
        return self._names.find_holder(normalize_name(text), timestamp)

    def find_by_alias(self, text: str, timestamp: float | None = None) -> Member | None:
        """Return the member whose slot, role or earlier name is `text`, now or at `timestamp`. None if not unique."""
        return self._aliases.find_holder(normalize_name(text), timestamp)

    def get_aliases(self, member: Member) -> list[str]:
        """Return the other names that currently resolve to `member`, sorted."""
        names = (*member.own_names, *self._list_claimed_aliases(member))
        names_by_key = {
            normalize_name(name): name
            for name in reversed(names)
            if normalize_name(name) != normalize_name(member.name)
        }
        return sorted(
            name for name in names_by_key.values() if (self.find_by_name(name) or self.find_by_alias(name)) is member
        )

    def is_coordinator(self, name: str) -> bool:
        """Return whether `name` is the team's coordinator, or Squad's default name for it."""
        return normalize_name(name) in self._coordinator_keys

    def _list_claimed_aliases(self, member: Member) -> list[str]:
        aliases = [*member.slots, *member.earlier_names]
        if member.role and self._role_counts[member.is_retired, normalize_name(member.role)] == 1:
            aliases.append(member.role)
        return aliases

    def _index_former_holders(self) -> None:
        for member in self.members:
            for name, until in member.earlier_name_end_times:
                self._add_former_holder(self._names, name, member, until)
        for member in self._retired_members:
            for name in member.own_names:
                self._add_former_holder(self._names, name, member, member.retired_at)
            for alias in self._list_claimed_aliases(member):
                self._add_former_holder(self._aliases, alias, member, member.retired_at)

    def _add_former_holder(self, index: _NameIndex, name: str, holder: Member, until: float | None) -> None:
        """Record in `index` that `holder` had `name` until the time `until`, or until its successor was created."""
        key = normalize_name(name)
        end_times = [] if until is None else [until]
        # A change may be detected long after it happened, so the successor's creation time can be the tighter bound.
        successor = self._names.current_holders.get(key) or self._aliases.current_holders.get(key)
        if successor and successor.created_at and successor.created_at > (holder.created_at or 0):
            end_times.append(successor.created_at)
        if key and end_times:
            index.former_holders[key].append((min(end_times), holder))
