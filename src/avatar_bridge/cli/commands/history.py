"""`history`: what each agent has done and cost, across sessions."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from avatar_bridge.cli.history_tables import Table, build_agents_table, build_groups_table, build_runs_table
from avatar_bridge.cli.indexing import import_logs, update_history
from avatar_bridge.cli.output import print_csv, print_json, print_line, print_table
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.common.text import normalize_name, replace_surrogates
from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.storage.database import NO_LIMIT, Store
from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.history.history_queries import HistoryFilter, Row

# The modules that read a team are slow to import, and `--all` reads no team.
lazy from avatar_bridge.cli.warnings import configure_warning_logging
lazy from avatar_bridge.squad.reader import Team
lazy from avatar_bridge.storage.agents.agent_store import list_stored_agents, load_team, resolve_agent

_MAX_LISTED_RUNS = 50


def run_history(args: Namespace) -> int:
    """Index the changed logs and print the history. Return 1 if `--import` could not read a log, else 0."""
    store = Store()
    directory = args.project or Path()
    team = None
    if args.project or not args.all:
        configure_warning_logging()
        team = load_team(directory, store)
    project = team.project if team else None
    failure_count = 0
    if args.imported_logs is not None:
        failure_count = import_logs(store, args.imported_logs, project if args.project else None)
    update_history(store)
    history_filter = HistoryFilter(
        None if args.all or not project else get_project_key(project),
        args.since,
        _resolve_agent_keys(args.name, None if args.all else team, store) if args.name else (),
        _build_path_patterns(args.file, directory) if args.file else (),
        args.search and replace_surrogates(args.search),
    )
    result = _query_history(store, history_filter, args)
    if args.json:
        print_json(result)
    elif args.csv:
        _print_as_csv(result, args.by)
    elif result["agents"] or result.get("runs"):
        _print_as_tables(result, args)
    else:
        location = f" in {project}" if history_filter.project else ""
        if "runs" in result or args.since:
            print_line(f"No such runs are on record{location}.")
        else:
            hint = " `avatar-bridge history --all` has every project." if location else ""
            print_line(f"No runs are on record{location}.{hint}")
    return 1 if failure_count else 0


def _query_history(store: Store, history_filter: HistoryFilter, args: Namespace) -> Row:
    """Return the object that `--json` prints. It has `groups` and `runs` only if `args` asks for them."""
    with store.read_transaction() as db:
        agents = history_queries.query_agents(db, history_filter)
        result: Row = {"agents": agents, "total": history_queries.query_total(db, history_filter, agents)}
        if args.by:
            result["groups"] = history_queries.query_groups(db, history_filter, args.by)
        if args.name or args.file or args.search:
            limit = NO_LIMIT if args.json or args.csv else _MAX_LISTED_RUNS + 1
            result["runs"] = history_queries.query_runs(db, history_filter, limit=limit)
    return result


def _print_as_csv(result: Row, group_by: str | None) -> None:
    if group_by:
        table = build_groups_table(result["groups"], result["total"], group_by)
    elif "runs" in result:
        table = build_runs_table(result["runs"])
    else:
        table = build_agents_table(result["agents"], result["total"])
    print_csv(table.csv_headers, table.iterate_csv_rows())


def _print_as_tables(result: Row, args: Namespace) -> None:
    if args.by:
        _print_history_table(build_groups_table(result["groups"], result["total"], args.by))
    else:
        _print_history_table(build_agents_table(result["agents"], result["total"]))
    if result["total"]["partial"]:
        print_line("The total is a lower bound: some logs do not state all usage, as after a crash or a rewind.")
        if args.since:
            print_line(
                "Where a log states only a sum for a period that --since divides, the part since then is an estimate."
            )
    if not args.by and (runs := result.get("runs")):
        print_line()
        _print_history_table(build_runs_table(runs[:_MAX_LISTED_RUNS]))
        if len(runs) > _MAX_LISTED_RUNS:
            print_line(f"These are the last {_MAX_LISTED_RUNS}; --json and --csv give all.")


def _print_history_table(table: Table) -> None:
    print_table(table.titles, table.iterate_terminal_rows(), untruncated_columns=["SESSION"])


def _resolve_agent_keys(name: str, team: Team | None, store: Store) -> Sequence[str]:
    """Return the history keys of the agents called `name`: in the project of `team`, or in every project without one.

    Raises BridgeError if there is no such agent.
    """
    with store.read_transaction() as db:
        names_by_key = history_queries.query_agent_names(db, history_queries.query_agent_keys(db))
        matching_keys = [
            key
            for key, agent_name in names_by_key.items()
            if normalize_name(agent_name) == normalize_name(name) or key == name.lower()
        ]
        if not team:
            if not matching_keys:
                raise BridgeError(f'the history has no agent called "{name}"')
            return matching_keys
        try:
            return [resolve_agent(name, team.roster, list_stored_agents(db, team.project)).agent_id or name]
        except BridgeError:
            if non_member_keys := [key for key in matching_keys if history_queries.get_agent_kind(key) != "member"]:
                return non_member_keys
            raise


def _build_path_patterns(file: Path, project_directory: Path) -> list[str]:
    """Return the patterns by which `HistoryFilter` matches `file`.

    The first is its exact path, as `//RELATIVE/PATH` inside a repository. Unless `file` exists in a repository, a
    second pattern matches any path that ends with it.
    """
    real_path = Path(os.path.realpath(file if os.path.lexists(file) else project_directory / file))
    work_tree = find_work_tree(real_path if os.path.isdir(real_path) else real_path.parent)
    if os.path.lexists(work_tree / ".git"):
        exact_pattern = "//" + "/".join(real_path.relative_to(work_tree).parts)
    else:
        exact_pattern = real_path.as_posix()
    patterns = [exact_pattern]
    if not (os.path.lexists(real_path) and exact_pattern.startswith("//")):
        patterns.append("/" + os.path.normpath(file).replace("\\", "/").lstrip("/"))
    return [replace_surrogates(pattern) for pattern in patterns]
