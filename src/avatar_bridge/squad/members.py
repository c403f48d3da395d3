"""Merging the rows of `team.md`, the charters and the casting files into one `Member` for each agent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from avatar_bridge.common.text import normalize_name, replace_surrogates
from avatar_bridge.squad.casting import RegistryEntry
from avatar_bridge.squad.charters import Charter
from avatar_bridge.squad.locate import TEAM_DIRECTORY_NAMES
from avatar_bridge.squad.roster import Member
from avatar_bridge.squad.team_file import MemberRow

CHARTER_FILE = "charter.md"
AGENTS_DIRECTORY = PurePosixPath("agents")
ALUMNI_DIRECTORY = AGENTS_DIRECTORY / "_alumni"

ChartersByPath = Mapping[PurePosixPath, Charter]  # by path relative to the team directory


def get_charter_path(row: MemberRow) -> PurePosixPath | None:
    """Return the charter path in `row`, relative to the team directory. None if it is absent or leads outside."""
    parts = PurePosixPath((row.charter_path or "").replace("\\", "/").replace("\0", "")).parts
    start_index = next((index + 1 for index, part in enumerate(parts) if part in TEAM_DIRECTORY_NAMES), 0)
    relative_parts = parts[start_index:]
    path = PurePosixPath(*relative_parts)
    if not relative_parts or path.is_absolute() or ".." in relative_parts or ":" in str(path):
        return None
    return path if path.suffix.lower() == ".md" else path / CHARTER_FILE


def join_members(
    rows: Iterable[MemberRow], charters: ChartersByPath, entries: Iterable[RegistryEntry], cast: Iterable[RegistryEntry]
) -> list[Member]:
    """Return a member for each distinct one of `rows`, and for each retired agent that only another file lists.

    `entries` are those of the casting registry, and `cast` those of the latest snapshot. They add slots, earlier names
    and dates.
    """
    unique_rows: dict[tuple[bool, str], MemberRow] = {}
    for row in rows:
        unique_rows.setdefault((row.is_retired, row.name.casefold()), row)
    entries = list(entries)
    finder = _CharterFinder(charters, entries)
    members = _MemberList(_build_member(row, charters, finder) for row in unique_rows.values())

    for path, charter in charters.items():
        directory_name = replace_surrogates(path.parent.name)
        if (
            path.parent.parent == ALUMNI_DIRECTORY
            and members.find_index(charter.name or directory_name, directory_name, is_retired=True) is None
        ):
            members.add_member(
                Member(charter.name or directory_name, charter.role, charter.tagline, directory_name, is_retired=True)
            )
    registered_names = {normalize_name(entry.name) for entry in entries}
    for entry in entries:
        _merge_registry_entry(members, entry, registered_names)
    _merge_cast(members, cast)
    return members.items


class _MemberList:
    """A growing list of members, indexed by name. A member's names must not change after it is added."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.items: list[Member] = []
        self._indexes_by_display_name: dict[tuple[bool, str], int] = {}
        self._indexes_by_own_name: dict[tuple[bool, str], int] = {}
        for member in members:
            self.add_member(member)

    def add_member(self, member: Member) -> int:
        index = len(self.items)
        self.items.append(member)
        self._indexes_by_display_name.setdefault((member.is_retired, normalize_name(member.name)), index)
        for name in member.own_names:
            self._indexes_by_own_name.setdefault((member.is_retired, normalize_name(name)), index)
        return index

    def find_index(self, *names: str | None, is_retired: bool) -> int | None:
        """Return the index of the member that has the first matching one of `names`. A display name has precedence."""
        keys = ((is_retired, normalize_name(name)) for name in names if name)
        tables = (self._indexes_by_display_name, self._indexes_by_own_name)
        return next((table[key] for key in keys for table in tables if key in table), None)


class _CharterFinder:
    """Finds the charter of a row without a path: by directory name, by the name in the charter, or by registry slot."""

    def __init__(self, charters: ChartersByPath, entries: list[RegistryEntry]) -> None:
        self._paths_by_directory: dict[tuple[PurePosixPath, str], PurePosixPath] = {}
        self._paths_by_name: dict[tuple[PurePosixPath, str], PurePosixPath] = {}
        self._slots_by_name: dict[str, list[str]] = defaultdict(list)
        for path, charter in charters.items():
            self._paths_by_directory.setdefault((path.parent.parent, normalize_name(path.parent.name)), path)
            self._paths_by_name.setdefault((path.parent.parent, normalize_name(charter.name or "")), path)
        for entry in entries:
            self._slots_by_name[normalize_name(entry.name)].append(normalize_name(entry.key or ""))

    def find_charter(self, row: MemberRow) -> PurePosixPath | None:
        key = normalize_name(row.name)
        parents = [ALUMNI_DIRECTORY, AGENTS_DIRECTORY] if row.is_retired else [AGENTS_DIRECTORY]
        matches = (
            *(self._paths_by_directory.get((parent, key)) for parent in parents),
            *(self._paths_by_name.get((parent, key)) for parent in parents),
            *(self._paths_by_directory.get((parent, slot)) for parent in parents for slot in self._slots_by_name[key]),
        )
        return next(filter(None, matches), None)


def _build_member(row: MemberRow, charters: ChartersByPath, finder: _CharterFinder) -> Member:
    path = get_charter_path(row) or finder.find_charter(row)
    charter = charters.get(path, Charter()) if path else Charter()
    directory_name = replace_surrogates(path.parent.name) if path and path.name.lower() == CHARTER_FILE else None
    return Member(
        row.name,
        row.role or charter.role,
        tagline=charter.tagline,
        directory_name=directory_name or None,
        is_retired=row.is_retired,
    )


def _merge_registry_entry(members: _MemberList, entry: RegistryEntry, registered_names: set[str]) -> None:
    """Merge `entry` into its member. A retired entry without one becomes a new member; an active one is ignored."""
    index = members.find_index(entry.name, is_retired=entry.is_retired)
    if index is None and not entry.is_retired:
        # The registry lags behind a rename or a retirement in team.md.
        index = members.find_index(entry.name, is_retired=True)
        if index is None:
            index = members.find_index(entry.key, is_retired=False)
            if index is not None and normalize_name(members.items[index].name) in registered_names:
                index = None  # that member has its own entry
    if index is not None and entry.is_retired and members.items[index].created_at not in (None, entry.created_at):
        index = None  # an earlier holder of the same name
    if index is None:
        if not entry.is_retired:
            return
        index = members.add_member(Member(entry.name, entry.role, is_retired=True))
    member = members.items[index]
    members.items[index] = replace(
        member,
        role=member.role or entry.role,
        slots=(*member.slots, *filter(None, (entry.key, entry.role))),
        earlier_names=(*member.earlier_names, *entry.earlier_names),
        registry_key=entry.key or entry.name,
        created_at=entry.created_at,
        retired_at=entry.retired_at if member.is_retired else None,
    )


def _merge_cast(members: _MemberList, cast: Iterable[RegistryEntry]) -> None:
    """Add the slot and the role of each entry in `cast` to the slots of its member."""
    names = {normalize_name(member.name) for member in members.items}
    indexes_by_earlier_name: dict[str, int] = {}
    for member_index, member in enumerate(members.items):
        for earlier_name in member.earlier_names:
            indexes_by_earlier_name.setdefault(normalize_name(earlier_name), member_index)
    for entry in cast:
        # Some files map names to slots. A slot often matches a charter directory, so only a display name shows that.
        is_swapped = entry.key and normalize_name(entry.key) in names and normalize_name(entry.name) not in names
        name, slot = (entry.key, entry.name) if is_swapped else (entry.name, entry.key)
        candidate_indexes = (
            members.find_index(name, is_retired=False),
            members.find_index(name, is_retired=True),
            indexes_by_earlier_name.get(normalize_name(name or "")),
        )
        if (index := next((candidate for candidate in candidate_indexes if candidate is not None), None)) is not None:
            member = members.items[index]
            members.items[index] = replace(member, slots=(*member.slots, *filter(None, (slot, entry.role))))
