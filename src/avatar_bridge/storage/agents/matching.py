"""Matching the members in a team's files to the stored agents, so that each member keeps its UUID.

Members and stored agents are referred to by their indexes in the two sequences. A namesake is a retired member that
has the name or the charter directory of an active one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from avatar_bridge.common.text import normalize_name
from avatar_bridge.squad.roster import Member

# Only the latest agents with one key are compared. If a whole team shared a directory, the work would be quadratic.
_MAX_CANDIDATES_PER_KEY = 16

_RENAME_SCORE = 4
_KNOWN_NAME_SCORE = 2
_CURRENT_NAME_SCORE = 1
_DIRECTORY_SCORE = 2
_REGISTRY_ENTRY_SCORE = 2
_SAME_RETIREMENT_STATE_SCORE = 20  # outweighs all other scores together


class Matching(NamedTuple):
    """The result of `match_agents`. Each integer is a member's index."""

    agents_by_index: dict[int, Member]  # the stored agent that each matched member is
    merges: list[tuple[Member, int]]  # older stored agents that prove to be that member, renamed or reinstated
    duplicates: set[int]  # retired members that are only a second mention of an active one
    possibly_reinstated: set[int]  # active members that count as new, but may be a namesake that is being reinstated


def match_agents(members: Sequence[Member], stored_agents: Sequence[Member]) -> Matching:
    """Pair `members` one to one with `stored_agents`, which must be ordered oldest first."""
    agent_indexes, rejected_pairs = _pair_by_score(members, stored_agents)
    used_agent_indexes = set(agent_indexes.values())
    merged_indexes: dict[int, int] = {}
    for agent_index, member_index in rejected_pairs:
        if agent_index in used_agent_indexes or member_index not in agent_indexes:
            continue
        member = members[member_index]
        chosen_index = agent_indexes[member_index]
        chosen, rejected = stored_agents[chosen_index], stored_agents[agent_index]
        # The files are edited one by one, so proof of a rename or a reinstatement may come after a UUID was assigned.
        if agent_index < chosen_index and (_is_renamed(member, rejected) or _is_reinstated(member, chosen, rejected)):
            merged_indexes[agent_index] = member_index
            used_agent_indexes.add(agent_index)
        elif _is_better_match(member, rejected, chosen):
            used_agent_indexes.remove(chosen_index)
            used_agent_indexes.add(agent_index)
            agent_indexes[member_index] = agent_index
    matching = Matching(
        agents_by_index={
            member_index: stored_agents[agent_index] for member_index, agent_index in agent_indexes.items()
        },
        merges=[(stored_agents[agent_index], member_index) for agent_index, member_index in merged_indexes.items()],
        duplicates=set(),
        possibly_reinstated=set(),
    )
    for active_index, retired_index in _find_namesakes(members):
        _resolve_namesake(matching, members, active_index, retired_index)
    return matching


def _pair_by_score(
    members: Sequence[Member], stored_agents: Sequence[Member]
) -> tuple[dict[int, int], list[tuple[int, int]]]:
    """Return the agent index for each member index, and the rejected pairs of agent index and member index."""
    active_names = {normalize_name(member.name) for member in members if not member.is_retired}
    indexes_by_key: dict[str, list[int]] = {}
    for agent_index, agent in enumerate(stored_agents):
        for key in _get_lookup_keys(agent):
            indexes_by_key.setdefault(key, []).append(agent_index)
    ranked_pairs = []
    for member_index, member in enumerate(members):
        candidates = {*indexes_by_key.get(key, ())[-_MAX_CANDIDATES_PER_KEY:] for key in _get_lookup_keys(member)}
        for agent_index in candidates:
            if score := _score_match(member, stored_agents[agent_index], active_names):
                # Retired members choose first, and prefer older agents: the current holder of their name is newer.
                age_rank = -agent_index if member.is_retired else agent_index
                ranked_pairs.append((member.is_retired, score, age_rank, -member_index, agent_index, member_index))
    agent_indexes: dict[int, int] = {}
    used_agent_indexes: set[int] = set()
    rejected_pairs = []
    for *_, agent_index, member_index in sorted(ranked_pairs, reverse=True):
        if member_index not in agent_indexes and agent_index not in used_agent_indexes:
            agent_indexes[member_index] = agent_index
            used_agent_indexes.add(agent_index)
        else:
            rejected_pairs.append((agent_index, member_index))
    return agent_indexes, rejected_pairs


def _find_namesakes(members: Sequence[Member]) -> Iterator[tuple[int, int]]:
    """Yield the index of an active member and that of its retired namesake."""
    active_members = [(index, member) for index, member in enumerate(members) if not member.is_retired]
    by_name = {normalize_name(member.name): index for index, member in active_members}
    by_directory = {member.directory_name: index for index, member in active_members if member.directory_name}
    for index, member in enumerate(members):
        active_index = by_name.get(normalize_name(member.name), by_directory.get(member.directory_name or ""))
        if member.is_retired and active_index is not None:
            yield active_index, index


def _resolve_namesake(matching: Matching, members: Sequence[Member], active_index: int, retired_index: int) -> None:
    """Update `matching` if the two members are, or may be, one agent.

    A retirement takes several edits, and so does undoing it. Between them, the files list one agent in both states.
    """
    member, namesake = members[active_index], members[retired_index]
    active_agent, retired_agent = (
        matching.agents_by_index.get(active_index),
        matching.agents_by_index.get(retired_index),
    )
    agent = retired_agent or active_agent or namesake
    if normalize_name(member.name) not in _get_known_names(agent) or _are_distinct(member, namesake, agent):
        return
    if active_agent and retired_agent:
        if active_agent.may_be_reinstated:
            matching.possibly_reinstated.add(active_index)
    elif _was_retirement_completed(agent, namesake):
        if not active_agent:
            matching.possibly_reinstated.add(active_index)
    else:
        matching.duplicates.add(retired_index)
        if retired_agent:
            matching.agents_by_index[active_index] = matching.agents_by_index.pop(retired_index)


def _was_retirement_completed(agent: Member, namesake: Member) -> bool:
    """Return whether `agent` was ever fully retired, or `namesake` has a name that `agent` has since changed."""
    if agent is namesake:
        return namesake.retired_at is not None
    return agent.is_retired or normalize_name(namesake.name) in _get_known_names(agent) - {normalize_name(agent.name)}


def _are_distinct(member: Member, namesake: Member, agent: Member) -> bool:
    """Return whether there is evidence that `member` is not `namesake`, whose stored state is `agent`."""
    if _is_conflict(member.created_at, namesake.created_at) or _is_conflict(member.created_at, agent.created_at):
        return True
    if member.tagline and namesake.tagline:
        return member.tagline != namesake.tagline
    # Compare with the store, because a charter often describes the role differently from team.md.
    return _is_conflict(member.role, agent.role) or _is_conflict(member.directory_name, agent.directory_name)


def _is_conflict(first: object, second: object) -> bool:
    """Return whether both values are known, and differ."""
    return None not in (first, second) and first != second


def _get_known_names(agent: Member) -> set[str]:
    return {normalize_name(name) for name in (agent.name, *agent.earlier_names)}


def _get_lookup_keys(member: Member) -> set[str]:
    names = (member.name, member.directory_name, member.registry_key, *member.earlier_names)
    return {normalize_name(name) for name in names if name}


def _score_match(member: Member, agent: Member, active_names: set[str]) -> int:
    """Return the strength of the evidence that `member` is the stored `agent`, or 0 if there is none."""
    known_names = _get_known_names(agent)
    has_current_name = member.name.casefold() == agent.name.casefold()
    has_known_name = normalize_name(member.name) in known_names
    has_other_creation_time = _is_conflict(member.created_at, agent.created_at)
    if member.is_retired or agent.is_retired:
        is_moved_to_alumni = member.is_retired and normalize_name(agent.name) not in active_names
        if has_other_creation_time or not (has_known_name or is_moved_to_alumni):
            return 0
    evidence = (
        (_RENAME_SCORE, not known_names.isdisjoint(map(normalize_name, member.earlier_names))),
        (_KNOWN_NAME_SCORE, has_known_name),
        (_CURRENT_NAME_SCORE, has_current_name),
        (_DIRECTORY_SCORE, _has_same_directory(member, agent)),
        (_REGISTRY_ENTRY_SCORE, _has_same_registry_entry(member, agent)),
    )
    score = sum(points for points, is_present in evidence if is_present)
    # Of an active and a retired agent with one name, the one in the member's state wins, unless creation times differ.
    if score and member.is_retired == agent.is_retired and not (has_other_creation_time and has_current_name):
        score += _SAME_RETIREMENT_STATE_SCORE
    return score


def _has_same_directory(member: Member, agent: Member) -> bool:
    if not (member.directory_name and agent.directory_name):
        return False
    return normalize_name(member.directory_name) == normalize_name(agent.directory_name)


def _has_same_registry_entry(member: Member, agent: Member) -> bool:
    """Compare both key and creation time. The time alone proves nothing, because a whole team may share it."""
    if not member.created_at:
        return False
    return member.registry_key == agent.registry_key and member.created_at == agent.created_at


def _is_renamed(member: Member, agent: Member) -> bool:
    """Return whether the files prove that `member` is `agent` under a new name."""
    had_name = normalize_name(agent.name) in map(normalize_name, member.earlier_names)
    return not member.is_retired and not agent.is_retired and (had_name or _has_same_registry_entry(member, agent))


def _is_reinstated(member: Member, chosen: Member, agent: Member) -> bool:
    """Return whether the files no longer list `agent` as retired, and nothing distinguishes it from `member`."""
    return (
        chosen.may_be_reinstated
        and agent.is_retired
        and not member.is_retired
        and not _are_distinct(member, agent, agent)
    )


def _is_better_match(member: Member, agent: Member, chosen: Member) -> bool:
    """Return whether `agent` matches `member` better than `chosen` does, when all three have one name.

    One git branch may have a member, and another branch its successor of the same name.
    """

    def rank_candidate(candidate: Member) -> tuple[bool, bool]:
        return _has_same_registry_entry(member, candidate), member.role == candidate.role

    has_same_name = member.name == agent.name == chosen.name
    return not member.is_retired and has_same_name and rank_candidate(agent) > rank_candidate(chosen)
