"""`team` and `rename`: show a project's team, and record that an agent has a new name."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from avatar_bridge.cli.output import print_json, print_line, print_table
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import normalize_name, replace_surrogates
from avatar_bridge.squad.reader import Team, read_team
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import Store

_COLUMN_TITLES = ("NAME", "ROLE", "STATUS", "UUID", "ALIASES")


def run_team(args: Namespace) -> None:
    """Print the members of the team in `args.project`, and the files that define it. Raises BridgeError."""
    team = agent_store.load_team(args.project, Store(), is_store_required=False)
    if args.json:
        print_json(_build_team_view(team))
    elif team.files:
        _print_team(team)
    elif team.problems:
        print_line(f"The Squad team of {team.project} could not be read. Cards show Copilot's own labels.")
    else:
        print_line(f"There is no Squad team in {team.project}. Cards show Copilot's own labels.")


def run_rename(args: Namespace) -> None:
    """Record that the agent `args.old` is now `args.new`, and merge the two if both exist. Raises BridgeError."""
    store = Store()
    team = agent_store.load_team(args.project, store)
    new_name = " ".join(args.new.split())
    if not normalize_name(new_name):
        raise BridgeError(f"the new name needs a letter or a digit, got {args.new!r}")
    with store.write_transaction() as db:
        stored_agents = agent_store.list_stored_agents(db, team.project)
        old_agent = agent_store.resolve_agent(args.old, team.roster, stored_agents)
        new_agent = team.roster.find_by_name(new_name)
        if new_agent is None:
            with suppress(BridgeError):
                new_agent = agent_store.resolve_agent(new_name, team.roster, stored_agents)
        if new_agent and new_agent.agent_id == old_agent.agent_id:
            print_line(f"{args.old} and {new_name} already are one agent, {old_agent.agent_id}.")
            return
        if new_agent and old_agent in team.roster.active_members:
            raise BridgeError(
                f"{old_agent.name} is still in team.md, and {new_agent.name} is another agent; edit team.md first"
            )
        if old_agent.is_retired:
            # `team.roster` also has retired agents that only the store knows, so read the files alone.
            member_in_files = read_team(args.project).roster.find_by_name(old_agent.name)
            if member_in_files and member_in_files.is_retired:
                raise BridgeError(
                    f"the team's files list {old_agent.name} as retired; remove that row, entry or directory first"
                )
        agent_store.rename_agent(db, old_agent, new_agent or replace_surrogates(new_name))
    if new_agent:
        print_line(
            f"{old_agent.name} is now {new_agent.name},"
            f" with the UUID {old_agent.agent_id} and the history and messages of both."
        )
    else:
        print_line(
            f"{new_name} now also names {old_agent.name}. Put the new name in team.md, and the UUID goes with it."
        )


def _build_team_view(team: Team) -> dict[str, Any]:
    """Return the object that `team --json` prints."""
    roster = team.roster
    return {
        "teamName": roster.team_name,
        "coordinatorName": roster.coordinator,
        "members": [
            {
                "displayName": member.name,
                "role": member.role,
                "status": "retired" if member.is_retired else "active",
                "agentUuid": member.agent_id,
                "aliases": roster.get_aliases(member),
            }
            for member in roster.members
        ],
        "unlisted": [
            {"displayName": agent.name, "role": agent.role, "origin": agent.origin}
            for agent in team.build_naming_roster().unlisted
        ],
        "files": [replace_surrogates(str(path)) for path in team.files],
    }


def _print_team(team: Team) -> None:
    view = _build_team_view(team)
    print_line(f"{view['teamName'] or 'The team'}, coordinated by {view['coordinatorName'] or 'nobody'}")
    rows = [
        (
            member["displayName"],
            member["role"],
            member["status"],
            member["agentUuid"],
            ", ".join(member["aliases"]) or None,
        )
        for member in view["members"]
    ]
    print_table(_COLUMN_TITLES, rows, untruncated_columns=_COLUMN_TITLES)  # the user may copy any of these values
    print_line()
    if view["unlisted"]:
        descriptions = (f"{agent['displayName']} ({agent['origin']})" for agent in view["unlisted"])
        print_line("Not in team.md: " + ", ".join(descriptions))
        print_line()
    print_line("Read from:")
    for path in team.files:
        print_line(f"  {path}")
