"""UUIDs for agents that have run, but have no row in the checkout's `team.md`."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from avatar_bridge.common.ids import AgentId, get_project_key
from avatar_bridge.squad.roster import Member
from avatar_bridge.storage.agents.agent_store import list_stored_agents
from avatar_bridge.storage.agents.matching import match_agents
from avatar_bridge.storage.database import Connection, Store


def assign_unlisted_agent_id(store: Store, project: Path, agent: Member, teammates: Sequence[Member]) -> AgentId:
    """Return the UUID that `agent` has if `team.md` lists it beside `teammates`. Raises StoreError.

    An unknown agent is inserted. No stored agent is updated, so none is renamed, retired or reactivated.
    """
    with store.read_transaction() as db:
        agent_id = _find_agent_id(db, project, agent, teammates)
    if agent_id:
        return agent_id
    with store.write_transaction() as db:
        return _find_agent_id(db, project, agent, teammates) or _insert_agent(db, project, agent)


def _find_agent_id(db: Connection, project: Path, agent: Member, teammates: Sequence[Member]) -> AgentId | None:
    stored_agent = match_agents([*teammates, agent], list_stored_agents(db, project)).agents_by_index.get(
        len(teammates)
    )
    return stored_agent.agent_id if stored_agent else None


def _insert_agent(db: Connection, project: Path, agent: Member) -> AgentId:
    agent_id = AgentId(str(uuid.uuid4()))
    db.execute(
        "INSERT INTO agents (agent_id, project, kind, first_seen_at, display_name, role, folder, registry_key, cast_at)"
        " VALUES (:agent_id, :project, 'member', :now, :display_name, :role, :folder, :registry_key, :cast_at)",
        {
            "agent_id": agent_id,
            "project": get_project_key(project),
            "now": time.time(),
            "display_name": agent.name,
            "role": agent.role,
            "folder": agent.directory_name,
            "registry_key": agent.registry_key,
            "cast_at": agent.created_at,
        },
    )
    return agent_id
