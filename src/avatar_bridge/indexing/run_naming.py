"""Naming the runs of one session that the checkout's `team.md` does not name."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from avatar_bridge.common.git import Revision
from avatar_bridge.common.ids import AgentId, InstanceId
from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.state.naming import NamingInputs, needs_unlisted_lookup, resolve_run_name
from avatar_bridge.squad.reader import Team
from avatar_bridge.squad.revisions import RevisionReader, RevisionTeam
from avatar_bridge.squad.roster import Member, Roster
from avatar_bridge.squad.unlisted import convert_to_unlisted, select_unlisted
from avatar_bridge.storage.agents.unlisted_agents import assign_unlisted_agent_id
from avatar_bridge.storage.database import Store, StoreError

logger = logging.getLogger(__name__)

AssignAgentId = Callable[[Path, Member, tuple[Member, ...]], AgentId]


def list_lookup_inputs(stage: Stage) -> list[NamingInputs]:
    """Return the naming inputs of the runs of `stage` that an unlisted agent names, or might name."""
    return [
        inputs
        for inputs, resolved_name in stage.queries.list_resolved_names()
        if needs_unlisted_lookup(inputs, resolved_name)
    ]


def build_session_roster(
    team: Team, revision_teams: Sequence[RevisionTeam], retained: Sequence[Member], agent_ids: Mapping[str, AgentId]
) -> Roster:
    """Return the roster of `team`, with unlisted agents from `revision_teams`, `retained` and `team` in that order.

    `agent_ids` holds the UUIDs of unlisted agents by name.
    """
    roster = team.roster
    revision_members = (
        convert_to_unlisted(member, revision_team.roster, alias_owner=roster if revision_team.is_branch_tip else None)
        for revision_team in revision_teams
        for member in revision_team.roster.active_members
        if not roster.claims_name(member.name)
    )
    candidates = [*revision_members, *retained, *team.unlisted]
    candidates += (agent for revision_team in revision_teams for agent in revision_team.roster.unlisted)
    candidates.sort(key=lambda agent: agent.origin == "personal")  # a project's agent wins a name conflict
    if roster.coordinator is None and revision_teams:
        source = revision_teams[0].roster
        roster = Roster(team_name=source.team_name, coordinator=source.coordinator, project=roster.project)
    return roster.replace_unlisted(
        agent if agent.origin == "personal" else replace(agent, agent_id=agent_ids.get(agent.name, agent.agent_id))
        for agent in select_unlisted(roster, candidates)
    )


def find_agents_to_identify(roster: Roster, naming_inputs: Iterable[NamingInputs]) -> list[Member]:
    """Return the unlisted agents that name a run with `naming_inputs`, except personal ones: they have no project."""
    if not (candidates := [agent for agent in roster.unlisted if agent.origin != "personal"]):
        return []
    used_agents = {resolve_run_name(inputs, InstanceId(""), roster).member for inputs in naming_inputs}
    return [agent for agent in candidates if agent in used_agents]


def find_agent_ids(
    agents: Iterable[Member], roster: Roster, revision_teams: Sequence[RevisionTeam], assign_id: AssignAgentId
) -> dict[str, AgentId]:
    """Return the UUIDs of the unlisted `agents` by name, except those from half-written files. Raises StoreError."""
    agent_ids = {}
    for agent in agents:
        source = _find_revision_team(agent, revision_teams) or RevisionTeam(roster, is_complete=True)
        if source.is_complete and roster.project:
            teammates = tuple(
                member for member in source.roster.members if member.is_retired or member.name != agent.name
            )
            agent_ids[agent.name] = assign_id(roster.project, agent, teammates)
    return agent_ids


def _find_revision_team(agent: Member, revision_teams: Sequence[RevisionTeam]) -> RevisionTeam | None:
    return next(
        (
            revision_team
            for revision_team in revision_teams
            if any(member.name == agent.name for member in revision_team.roster.active_members)
        ),
        None,
    )


class RunNamer:
    """Names the runs of many logs, with shared caches.

    Unless `is_store_required`, a store error is ignored, and unlisted agents get no UUIDs.
    """

    def __init__(self, store: Store, *, is_store_required: bool = True) -> None:
        self._revision_reader = RevisionReader()
        self._assign_id = cache(partial(assign_unlisted_agent_id, store))
        self._is_store_required = is_store_required

    def name_runs(self, stage: Stage, team: Team, directory: Path, revisions: Sequence[Revision]) -> None:
        """Rename the runs that `stage` has from `directory`, given its `team` and `revisions`. Raises StoreError."""
        if not (naming_inputs := list_lookup_inputs(stage)):
            return
        revision_teams = self._revision_reader.read_teams(team, directory, revisions) if revisions else []
        roster = build_session_roster(team, revision_teams, (), {})
        try:
            if agents := find_agents_to_identify(roster, naming_inputs):
                agent_ids = find_agent_ids(agents, roster, revision_teams, self._assign_id)
                roster = build_session_roster(team, revision_teams, (), agent_ids)
        except StoreError as error:
            if self._is_store_required:
                raise
            logger.debug("%s", error)  # `load_team` has already warned about the store
        if roster != stage.queries.roster:
            stage.set_roster(roster)
