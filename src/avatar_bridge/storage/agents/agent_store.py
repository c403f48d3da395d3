"""The `agents` table, which gives each member a UUID that survives renames, retirement and branch switches."""

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import AgentId, get_project_key
from avatar_bridge.common.text import normalize_name
from avatar_bridge.squad.reader import Team, read_team
from avatar_bridge.squad.roster import Member, Roster
from avatar_bridge.storage.agents.matching import match_agents
from avatar_bridge.storage.database import Connection, Store, StoreError
from avatar_bridge.storage.project_merging import merge_agents
from avatar_bridge.storage.projects.project_store import register_project

logger = logging.getLogger(__name__)

USER_DISPLAY_NAME = "You"
COPILOT_SHELL_ID = AgentId("5c0b1107-0000-4000-8000-000000000000")


def load_team(project: Path, store: Store, *, is_store_required: bool = True) -> Team:
    """Read the team of `project`, and give its members their UUIDs. Raises BridgeError.

    Unless `is_store_required`, a store error is only logged, and members may lack UUIDs.
    """
    team = read_team(project)
    roster, store_error = assign_agent_ids(store, team)
    if store_error and is_store_required:
        raise store_error
    if store_error:
        logger.warning("%s", store_error)
    return team._replace(roster=roster)


def assign_agent_ids(store: Store, team: Team) -> tuple[Roster, StoreError | None]:
    """Return the roster of `team` with UUIDs, and the store error, if any. After an error, no member is omitted."""
    members = team.roster.members
    store_error = None
    try:
        register_project(store, team.project)
        if not members:
            return team.roster, None
        with store.read_transaction() as db:
            stored_agents = list_stored_agents(db, team.project)
        members, is_up_to_date = _attach_agent_ids(team.roster.members, stored_agents)
        if team.is_complete and not is_up_to_date:
            with store.write_transaction() as db:
                _save_members(db, team.project, team.roster.members)
                stored_agents = list_stored_agents(db, team.project)
            members, _ = _attach_agent_ids(team.roster.members, stored_agents)
    except StoreError as error:
        store_error = error
    roster = Roster(members, team_name=team.roster.team_name, coordinator=team.roster.coordinator, project=team.project)
    return roster, store_error


def list_stored_agents(db: Connection, project: Path) -> list[Member]:
    """Return every agent that was ever a member of `project`, oldest first."""
    names_by_agent: dict[str, dict[str, float | None]] = {}
    for row in db.execute(
        "SELECT agent_id, name, held_until FROM earlier_names JOIN agents USING (agent_id) WHERE project = ?",
        [get_project_key(project)],
    ):
        names_by_agent.setdefault(row["agent_id"], {})[row["name"]] = row["held_until"]
    return [
        Member(
            row["display_name"],
            row["role"],
            directory_name=row["folder"],
            is_retired=bool(row["retired"]),
            earlier_names=tuple(earlier_names := names_by_agent.get(row["agent_id"], {})),
            registry_key=row["registry_key"],
            created_at=row["cast_at"],
            retired_at=row["retired_at"] if row["retired"] else None,
            agent_id=row["agent_id"],
            earlier_name_end_times=tuple((name, until) for name, until in earlier_names.items() if until is not None),
            may_be_reinstated=not row["retired"] and row["retired_at"] is not None,
        )
        for row in db.execute(
            "SELECT * FROM agents WHERE project = ? AND kind = 'member' ORDER BY rowid", [get_project_key(project)]
        )
    ]


def get_or_create_user_sender(db: Connection, project: Path) -> AgentId:
    """Return the agent id that represents the user in `project`. Insert its row if it is missing."""
    db.execute(
        "INSERT OR IGNORE INTO agents (agent_id, project, kind, display_name, first_seen_at)"
        " VALUES (?, ?, 'person', ?, ?)",
        [str(uuid.uuid4()), get_project_key(project), USER_DISPLAY_NAME, time.time()],
    )
    row = db.execute(
        "SELECT agent_id FROM agents WHERE project = ? AND kind = 'person'", [get_project_key(project)]
    ).fetchone()
    return AgentId(row[0])


def get_or_create_copilot_shell_sender(db: Connection) -> AgentId:
    """Return the id of the sender of all messages from a shell that Copilot started. Its row is in no project."""
    db.execute(
        "INSERT OR IGNORE INTO agents (agent_id, project, kind, display_name, first_seen_at)"
        " VALUES (:id, :id, 'member', 'Copilot shell (not the user)', :now)",
        {"id": COPILOT_SHELL_ID, "now": time.time()},
    )
    return COPILOT_SHELL_ID


def resolve_agent(text: str, roster: Roster, stored_agents: Sequence[Member] = ()) -> Member:
    """Return the agent whose name, alias or UUID is `text`, from `roster` or else from `stored_agents`.

    Raises BridgeError if no agent matches, or several do.
    """
    members_by_id = {member.agent_id: member for member in (*stored_agents, *roster.members)}
    if match := members_by_id.get(AgentId(text.lower())) or roster.find_by_name(text):
        return match
    key = normalize_name(text)
    former_members = [agent for agent in stored_agents if members_by_id[agent.agent_id] is agent]
    former_matches = [agent for agent in former_members if normalize_name(agent.name) == key]
    if not former_matches and (match := roster.find_by_alias(text)):
        return match
    candidates = former_matches or [
        member
        for member in members_by_id.values()
        if key
        and key in map(normalize_name, (*member.own_names, *member.slots, *member.earlier_names, member.role or ""))
    ]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        choices = " or ".join(f"{member.name} ({member.agent_id})" for member in candidates)
        raise BridgeError(f'the name "{text}" is ambiguous: it could be {choices}')
    active_names = ", ".join(member.name for member in roster.active_members)
    hint = f"the team is {active_names}" if active_names else "this project has no team"
    raise BridgeError(f'no agent is named "{text}"; {hint}')


def resolve_recipient(db: Connection, team: Team, text: str) -> AgentId:
    """Return the id of the active member that `text` names. Raises BridgeError if it cannot receive messages."""
    member = resolve_agent(text, team.roster, list_stored_agents(db, team.project))
    if member not in team.roster.active_members and not member.is_retired:
        raise BridgeError(
            f"{member.name} has no row in this checkout's team.md, and only a member with a row gets messages"
        )
    if member not in team.roster.active_members:
        raise BridgeError(f"{member.name} is no longer in the team, and will not run again")
    if not member.agent_id:
        raise BridgeError(f"{member.name} has no UUID yet; `avatar-bridge team` says why")
    return member.agent_id


def rename_agent(db: Connection, old_agent: Member, successor: Member | str) -> None:
    """Record that `old_agent` continues as `successor`: a stored agent, or a name that the files lack so far."""
    if isinstance(successor, str):
        _save_earlier_name(db, old_agent, successor, None)
    else:
        _merge_into_old_agent(db, old_agent, successor)


def _attach_agent_ids(members: Sequence[Member], stored_agents: Sequence[Member]) -> tuple[tuple[Member, ...], bool]:
    """Return `members` with their stored fields, and whether the store is up to date with the team's files."""
    agents_by_index, merges, duplicates, possibly_reinstated = match_agents(members, stored_agents)
    distinct_members = [(index, member) for index, member in enumerate(members) if index not in duplicates]
    identified_members = [
        _add_stored_fields(member, agents_by_index[index]) if index in agents_by_index else member
        for index, member in distinct_members
    ]
    is_up_to_date = not merges and all(
        index in agents_by_index
        and _is_stored_state_current(member, agents_by_index[index])
        and agents_by_index[index].may_be_reinstated == (index in possibly_reinstated)
        for index, member in distinct_members
    )
    # A retired agent still owns its past runs when the files no longer mention it.
    matched_ids = {agent.agent_id for agent in agents_by_index.values()}
    return (
        *identified_members,
        *(agent for agent in stored_agents if agent.is_retired and agent.agent_id not in matched_ids),
    ), is_up_to_date


def _add_stored_fields(member: Member, agent: Member) -> Member:
    return replace(
        member,
        agent_id=agent.agent_id,
        earlier_names=tuple(dict.fromkeys((*member.earlier_names, *agent.earlier_names))),
        earlier_name_end_times=agent.earlier_name_end_times,
        retired_at=(member.retired_at or agent.retired_at) if member.is_retired else None,
    )


def _build_column_values(member: Member, agent: Member) -> dict[str, object]:
    """Return the values to store for `member`. A value that the files no longer have is kept from `agent`."""
    # A retired agent keeps its role and directory from team.md, which identify it if it is reinstated.
    preferred, fallback = (agent, member) if member.is_retired else (member, agent)
    return {
        "display_name": member.name,
        "role": preferred.role or fallback.role,
        "folder": preferred.directory_name or fallback.directory_name,
        "registry_key": member.registry_key or agent.registry_key,
        "cast_at": member.created_at or agent.created_at,
        "retired": member.is_retired,
    }


def _is_stored_state_current(member: Member, agent: Member) -> bool:
    unknown_names = set(member.earlier_names) - {agent.name, *agent.earlier_names}
    return _build_column_values(member, agent) == _build_column_values(agent, agent) and not unknown_names


def _save_members(db: Connection, project: Path, members: Sequence[Member]) -> None:
    """Insert, update and merge the stored agents of `project`, so that they agree with `members`."""
    now = time.time()
    agents_by_index, merges, duplicates, possibly_reinstated = match_agents(members, list_stored_agents(db, project))
    for older_agent, index in sorted(merges, key=lambda pair: pair[1]):
        _merge_into_old_agent(db, older_agent, agents_by_index[index])
        agents_by_index[index] = replace(agents_by_index[index], agent_id=older_agent.agent_id)
    # Retired members are inserted first, so that they count as older than their successors.
    for index, member in sorted(enumerate(members), key=lambda pair: not pair[1].is_retired):
        if index in duplicates:
            continue
        if not (agent := agents_by_index.get(index)):
            agent = replace(member, agent_id=AgentId(str(uuid.uuid4())))
            db.execute(
                "INSERT INTO agents (agent_id, project, kind, display_name, first_seen_at)"
                " VALUES (?, ?, 'member', ?, ?)",
                [agent.agent_id, get_project_key(project), agent.name, now],
            )
        # `now` is the retirement time only if the agent was active until now.
        retired_at = member.retired_at or (agent.retired_at if agent.is_retired else now)
        # On an active agent, `retired_at` marks that it may be a retired namesake that is being reinstated.
        _update_agent(
            db, agent, member, retired_at if member.is_retired or index in possibly_reinstated else None, renamed_at=now
        )
        for name in member.earlier_names:
            _save_earlier_name(db, agent, name, None)


def _update_agent(
    db: Connection, agent: Member, member: Member, retired_at: float | None, *, renamed_at: float
) -> None:
    db.execute(
        "UPDATE agents SET (display_name, role, folder, registry_key, cast_at, retired, retired_at)"
        " = (:display_name, :role, :folder, :registry_key, :cast_at, :retired, :retired_at) WHERE agent_id = :agent_id",
        {**_build_column_values(member, agent), "retired_at": retired_at, "agent_id": agent.agent_id},
    )
    if member.name != agent.name:
        _save_earlier_name(db, agent, agent.name, renamed_at)
        db.execute("DELETE FROM earlier_names WHERE agent_id = ? AND name = ?", [agent.agent_id, member.name])


def _save_earlier_name(db: Connection, agent: Member, name: str, held_until: float | None) -> None:
    db.execute(
        "INSERT INTO earlier_names (agent_id, name, held_until) VALUES (?, ?, ?)"
        " ON CONFLICT (agent_id, name) DO UPDATE SET held_until = coalesce(excluded.held_until, held_until)",
        [agent.agent_id, name, held_until],
    )


def _merge_into_old_agent(db: Connection, old_agent: Member, new_agent: Member) -> None:
    """Give `old_agent` the rows and the fields of `new_agent`, and delete the latter."""
    merge_agents(db, old_agent.agent_id, new_agent.agent_id)
    _update_agent(db, old_agent, new_agent, new_agent.retired_at, renamed_at=time.time())
