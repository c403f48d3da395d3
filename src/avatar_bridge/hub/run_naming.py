"""Keeps a followed session's unlisted agents current, without blocking the event loop."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from avatar_bridge.common.git import Revision
from avatar_bridge.common.ids import AgentId
from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.state.naming import NamingInputs
from avatar_bridge.indexing.run_naming import build_session_roster, find_agent_ids, find_agents_to_identify
from avatar_bridge.squad.reader import Team
from avatar_bridge.squad.revisions import RevisionReader, RevisionTeam
from avatar_bridge.squad.roster import Member, Roster
from avatar_bridge.squad.unlisted import convert_to_unlisted
from avatar_bridge.storage.agents.unlisted_agents import assign_unlisted_agent_id
from avatar_bridge.storage.async_store import STORE_RETRY_DELAY_SECONDS, AsyncStore
from avatar_bridge.storage.database import StoreError

logger = logging.getLogger(__name__)


class LiveRunNamer:
    """Finds one session's unlisted agents in one project, and calls `on_change` when `build_roster` may differ."""

    def __init__(self, store: AsyncStore, on_change: Callable[[], None]) -> None:
        self._store = store
        self._on_change = on_change
        self._revision_teams: list[RevisionTeam] = []
        self._retained_members: dict[str, Member] = {}
        self._agent_ids: dict[str, AgentId] = {}
        self._lookup_key: object = None
        self._checked_inputs: set[NamingInputs] = set()
        self._task: asyncio.Task[None] | None = None

    def build_roster(self, team: Team) -> Roster:
        """Return the roster of `team` with the unlisted agents found so far."""
        return build_session_roster(team, self._revision_teams, list(self._retained_members.values()), self._agent_ids)

    def retain_members(self, stage: Stage, team: Team) -> None:
        """Retain the members that have run in `stage` and that `team` lacks: they may never have been committed."""
        for member in {naming.member for _, naming in stage.queries.list_resolved_names()}:
            if member and member in stage.queries.roster.active_members and not team.roster.claims_name(member.name):
                self._retained_members[member.name] = convert_to_unlisted(
                    member, stage.queries.roster, alias_owner=team.roster
                )

    def start_lookup(
        self, team: Team, directory: Path, revisions: Sequence[Revision], naming_inputs: list[NamingInputs]
    ) -> None:
        """Start looking up the agents for `naming_inputs`, except those already done for `team` and `revisions`."""
        self.cancel_lookup()
        lookup_key = team.roster, team.unlisted, directory, revisions
        new_inputs = set(naming_inputs)
        if lookup_key == self._lookup_key:
            new_inputs -= self._checked_inputs
        if new_inputs:
            self._task = asyncio.create_task(self._look_up_agents(lookup_key, team, directory, revisions, new_inputs))

    def cancel_lookup(self) -> None:
        """Cancel the running lookup, if there is one."""
        if self._task:
            self._task.cancel()
            self._task = None

    async def wait_for_lookup(self, *, timeout_seconds: float) -> None:
        """Wait until no lookup is running, or `timeout_seconds` have passed. The lookup continues either way."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while self._task and not self._task.done():
                    await asyncio.wait([self._task])

    async def _look_up_agents(
        self,
        lookup_key: object,
        team: Team,
        directory: Path,
        revisions: Sequence[Revision],
        naming_inputs: set[NamingInputs],
    ) -> None:
        try:
            if lookup_key != self._lookup_key:
                if revisions:
                    # A reader per lookup, so that no git process keeps the repository's pack files open.
                    read_task = asyncio.to_thread(lambda: RevisionReader().read_teams(team, directory, revisions))
                    self._revision_teams = await read_task
                self._lookup_key = lookup_key
                self._checked_inputs = set()
                self._on_change()
            await self._identify_agents(self.build_roster(team), naming_inputs)
            self._checked_inputs |= naming_inputs
        except Exception:  # the runs keep the names that they have
            logger.exception("naming.failed")

    async def _identify_agents(self, roster: Roster, naming_inputs: set[NamingInputs]) -> None:
        agents = find_agents_to_identify(roster, naming_inputs)
        revision_teams = self._revision_teams
        while agents:
            try:
                self._agent_ids |= await self._store.run_job(
                    lambda store: find_agent_ids(
                        agents, roster, revision_teams, partial(assign_unlisted_agent_id, store)
                    )
                )
            except StoreError:
                await asyncio.sleep(STORE_RETRY_DELAY_SECONDS)
            else:
                self._on_change()
                return
