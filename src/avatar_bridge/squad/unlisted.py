"""Agents that may name a run although the checkout's `team.md` has no row for them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from avatar_bridge.common.text import normalize_name, replace_surrogates, truncate_line
from avatar_bridge.squad.charters import Charter
from avatar_bridge.squad.members import AGENTS_DIRECTORY, CHARTER_FILE, ChartersByPath, get_charter_path
from avatar_bridge.squad.roster import Member, Roster
from avatar_bridge.squad.team_file import MemberRow

_TEMPLATE_NAME = re.compile(r"(?:agent|charter|member)?(?:template|example|sample|name)s?(?:agent|charter|member)?")


def find_charter_agents(charters: ChartersByPath, rows: Iterable[MemberRow]) -> list[Member]:
    """Return an agent for each `agents/*/charter.md` in `charters` that states a name and that no row links to."""
    linked_paths = set(map(get_charter_path, rows))
    agents = []
    for path, charter in charters.items():
        if (
            path.parent.parent != AGENTS_DIRECTORY
            or path.name != CHARTER_FILE
            or path in linked_paths
            or not charter.name
        ):
            continue
        directory_name = replace_surrogates(path.parent.name)
        keys = {normalize_name(charter.name), normalize_name(directory_name)}
        # Without a role, a heading that differs from the directory may be a document title such as "Charter".
        if (charter.role or len(keys) == 1) and not any(map(_TEMPLATE_NAME.fullmatch, keys)):
            agents.append(Member(charter.name, charter.role, charter.tagline, directory_name, origin="charter"))
    return agents


def build_personal_agents(charters: Mapping[str, Charter | None]) -> list[Member]:
    """Return the personal agents, given each directory's name and its charter, or None where it has none."""
    agents = []
    for directory_name, charter in charters.items():
        if charter and (name := truncate_line(replace_surrogates(directory_name))):
            # Squad names a personal agent after its directory, so the charter only supplies the spelling.
            name = charter.name if charter.name and normalize_name(charter.name) == normalize_name(name) else name
            agents.append(Member(name, charter.role, charter.tagline, origin="personal"))
    return agents


def convert_to_unlisted(member: Member, source: Roster, *, alias_owner: Roster | None) -> Member:
    """Return `member` of the roster `source` as an unlisted agent, without the aliases that `alias_owner` claims."""
    aliases = (alias for alias in source.get_aliases(member) if not (alias_owner and alias_owner.claims_name(alias)))
    return replace(member, slots=tuple(aliases), origin="revision")


def select_unlisted(roster: Roster, candidates: Iterable[Member]) -> list[Member]:
    """Return the `candidates` that conflict with no member of `roster`. Of several with one name, the first wins."""
    selected: dict[str, Member] = {}
    for candidate in candidates:
        if (key := normalize_name(candidate.name)) and key not in selected and not _has_conflict(candidate, roster):
            selected[key] = candidate
    return list(selected.values())


def _has_conflict(candidate: Member, roster: Roster) -> bool:
    if candidate.origin == "personal":
        return bool(roster.find_by_name(candidate.name)) or roster.is_coordinator(candidate.name)
    if candidate.origin == "revision":
        return roster.claims_name(candidate.name)
    # A charter with a member's tagline is a copy: the old directory of a rename, or the start of a new charter.
    is_copy = candidate.tagline and any(candidate.tagline == member.tagline for member in roster.members)
    return bool(is_copy) or any(map(roster.claims_name, candidate.own_names))
