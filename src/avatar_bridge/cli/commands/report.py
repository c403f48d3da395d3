"""`report`: a session, or a project's recent sessions, in Markdown."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from avatar_bridge.cli.indexing import update_history
from avatar_bridge.cli.log_reader import StageLoader
from avatar_bridge.common.errors import BridgeError, FileError
from avatar_bridge.common.formatting import format_local_time
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.copilot.home import find_log
from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.views.overview import Overview
from avatar_bridge.review.escaping import escape_inline
from avatar_bridge.review.report import render_report
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.history.logs import list_project_logs

logger = logging.getLogger(__name__)


def run_report(args: Namespace) -> None:
    """Print the report of `args.log`, or else of the project's sessions. Raises BridgeError or OSError."""
    markdown = _render_log_report(args) if args.log else _render_project_report(args)
    sys.stdout.buffer.write(markdown.encode(errors="replace"))  # always UTF-8, whatever the console's encoding is


def _render_log_report(args: Namespace) -> str:
    log = find_log(args.log)
    stage = StageLoader(Store()).load_stage(log, args.project)
    if not stage.session()["lastEventAt"] and not stage.cards():
        raise FileError(log, "contains no events from Copilot")
    return _render_session(stage, stage.queries.build_overview(since=args.since))


def _render_project_report(args: Namespace) -> str:
    """Return the report of every session since `args.since`, or without it, of the latest session that has a turn."""
    store = Store()
    reader = StageLoader(store)
    project = reader.load_cached_team(args.project or Path()).project
    update_history(store, since=args.since)
    with store.read_transaction() as db:
        start_times_by_log = list_project_logs(db, get_project_key(project), args.since)
    if args.since:
        oldest_first = sorted(start_times_by_log, key=start_times_by_log.__getitem__)
        sections = _render_without_repeated_turns(_read_stages(reader, oldest_first, project), args.since)
        body = "\n".join(sections) or "No session has worked here in that time.\n"
        return f"# {escape_inline(project.name)}, since {format_local_time(args.since)}\n\n{body}"
    for stage in _read_stages(reader, start_times_by_log, project):
        overview = stage.queries.build_overview()
        if overview.turns:
            return _render_session(stage, overview)
    raise BridgeError(f"no session has worked in {project}; pass a log as LOG")


def _read_stages(reader: StageLoader, logs: Iterable[Path], project: Path) -> Iterator[Stage]:
    """Yield the stage of each of `logs`. A log that cannot be read is skipped with a warning."""
    for log in logs:
        try:
            yield reader.load_stage(log, project, "fallback")
        except (FileError, OSError) as error:
            logger.warning("%s", error)


def _render_without_repeated_turns(stages: Iterable[Stage], since: float) -> list[str]:
    """Return a section for each of `stages` that has new turns, ordered by its first turn.

    A forked session repeats the turns and decisions of its parent, which must precede it in `stages`.
    """
    timed_sections = []
    seen_keys: set[tuple[float, str | None]] = set()
    for stage in stages:
        overview = stage.queries.build_overview(since=since)
        turns = [turn for turn in overview.turns if (turn.started_at, turn.prompt) not in seen_keys]
        decisions = [
            decision for decision in overview.decisions if (decision.timestamp, decision.title) not in seen_keys
        ]
        seen_keys.update((turn.started_at, turn.prompt) for turn in turns)
        seen_keys.update((decision.timestamp, decision.title) for decision in decisions)
        if turns:
            section = _render_session(stage, overview._replace(turns=turns, decisions=decisions), heading_level=2)
            timed_sections.append((turns[0].started_at, section))
    return [section for _, section in sorted(timed_sections)]


def _render_session(stage: Stage, overview: Overview, *, heading_level: int = 1) -> str:
    return render_report(stage.session(), overview, stage.queries.compute_costs(overview), heading_level=heading_level)
