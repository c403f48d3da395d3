"""Renders the Markdown report of a session. It contains no prompt of a run, no command and no output."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from avatar_bridge.common.formatting import format_decimal, format_duration, format_local_time, format_outcome
from avatar_bridge.common.text import truncate_line
from avatar_bridge.common.timestamps import parse_timestamp
from avatar_bridge.engine.usage.ledger import UsageAmount
from avatar_bridge.engine.views.costs import Costs
from avatar_bridge.engine.views.overview import Overview, RunOverview
from avatar_bridge.engine.views.session_records import UNATTRIBUTED_NAME
from avatar_bridge.review.escaping import escape_inline, format_blockquote, format_code_span
from avatar_bridge.schema.cards import SessionView

_MAX_LISTED_FILES = 30
_MAX_TITLE_LENGTH = 80
_MAX_TURN_HEADING_LENGTH = 120
_FILE_TOOLS_NOTE = "Only changes by Copilot's file tools are listed. Shell commands may have changed more."

type Block = list[str]  # lines that are rendered without a blank line between them


def render_report(session: SessionView, overview: Overview, costs: Costs, *, heading_level: int = 1) -> str:
    """Return the report on the turns of `overview`, which cost `costs`. Its title has `heading_level`."""
    heading = "#" * heading_level
    decisions = [f"- **{escape_inline(item.name)}**: {escape_inline(item.title)}" for item in overview.decisions]
    has_all_turns = len(overview.turns) == overview.turn_count
    sections: dict[str, list[Block]] = {
        "Failed or still open": [list(_render_open_items(overview))],
        "What was done": [*_render_turns(overview, f"{heading}##"), [_FILE_TOOLS_NOTE]],
        "Decisions": [decisions],
        "Cost": [list(_render_costs(costs, overview.main.name, has_all_turns=has_all_turns))],
    }
    blocks = [[f"{heading} {_format_title(session, overview)}"], [_format_subtitle(session, overview)]]
    for name, section in sections.items():
        if any(section):
            blocks += [[f"{heading}# {name}"], *section]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _format_title(session: SessionView, overview: Overview) -> str:
    # The session's title is usually its first prompt, so it does not fit a report that omits the first turn.
    first_prompt = overview.turns[0].prompt if overview.turns and overview.turns[0].number > 1 else None
    title = truncate_line(first_prompt or session["title"], _MAX_TITLE_LENGTH)
    return escape_inline(title or "A session with no prompt")


def _format_subtitle(session: SessionView, overview: Overview) -> str:
    started_at = overview.turns[0].started_at if overview.turns else 0
    last_event_at = parse_timestamp(session["lastEventAt"])  # without the extension, a crash can look like inactivity
    omitted_count = overview.turn_count - len(overview.turns)
    parts = (
        session["cwd"] and format_code_span(PureWindowsPath(session["cwd"]).name or "/"),
        session["branch"] and f"branch {format_code_span(session['branch'])}",
        format_local_time(started_at) if started_at else None,
        session["sessionId"] and f"session {format_code_span(session['sessionId'][:8])}",
        f"still open at {format_local_time(last_event_at)}" if last_event_at and session["state"] != "ended" else None,
        f"{omitted_count:,} earlier {'turns' if omitted_count > 1 else 'turn'} left out" if omitted_count else None,
    )
    return " · ".join(filter(None, parts))


def _render_open_items(overview: Overview) -> Iterator[str]:
    """Yield a list item for each turn or run that failed, and for each run that still works, waits or has trouble."""
    for turn in overview.turns:
        if turn.interruption:
            yield f"- Turn {turn.number}: {_format_end(*turn.interruption)}"
    # A failure of the main agent has been listed with its turn.
    main_status = overview.main.status if overview.main.status in ("working", "waiting") else "done"
    runs_by_id = {run.instance_id: run for turn in overview.turns for run in turn.runs}
    for run in (overview.main._replace(status=main_status), *runs_by_id.values()):
        name = _format_run_name(run)
        for request_type, subject in run.pending_requests:
            ending = f": {escape_inline(subject)}" if subject else "."
            yield f"- {name} waits for {request_type.report_phrase}{ending}"
        if run.status == "working":
            yield f"- {name} is still at work."
        elif run.status not in ("done", "waiting"):
            yield f"- {name}: {_format_end(run.status, run.error)}"
        if run.trouble:
            yield f"- {name}: {escape_inline(run.trouble)}."


def _render_turns(overview: Overview, heading: str) -> Iterator[Block]:
    main_name = escape_inline(overview.main.name)
    for turn in overview.turns:
        prompt = truncate_line(turn.prompt, _MAX_TURN_HEADING_LENGTH) or "Before the first prompt"
        yield [f"{heading} {turn.number}. {escape_inline(prompt)}"]
        lines = [*_render_run(run) for run in turn.runs]
        if turn.main_files:
            lines.append(f"- **{main_name}** changed {_format_paths(turn.main_files)}")
        yield lines
        if turn.summary and (summary := format_blockquote(turn.summary)):
            yield [f"{main_name} said:"]
            yield summary


def _render_run(run: RunOverview) -> Iterator[str]:
    # A follow-up's duration is listed under the run's first turn.
    duration = "a follow-up" if run.is_follow_up else format_duration(run.worked_seconds)
    trouble_note = ", in trouble" if run.trouble else ""
    yield f"- {_format_run_name(run)}: {format_outcome(run.status)}{trouble_note}, {duration}"
    if run.files:
        yield f"  - Changed {_format_paths(run.files)}"


def _render_costs(costs: Costs, main_name: str, *, has_all_turns: bool) -> Iterator[str]:
    for name, amount in (*costs.runs.items(), (main_name, costs.main), (UNATTRIBUTED_NAME, costs.unattributed)):
        if any(amount):
            yield f"- {escape_inline(name)}: {_format_usage(amount)}"
    if not any(costs.total):
        total = "Copilot has stated none yet"
    else:
        total = ("at least " if costs.is_partial else "") + _format_usage(costs.total)
    yield f"- **{'Total' if has_all_turns else 'Total of these turns'}: {total}**"


def _format_end(status: str, error: str | None) -> str:
    return f"{format_outcome(status)}." + (f" {escape_inline(error)}" if error else "")


def _format_run_name(run: RunOverview) -> str:
    return f"**{escape_inline(run.name)}**" + (f" ({escape_inline(run.task)})" if run.task else "")


def _format_paths(paths: list[str]) -> str:
    omitted_count = len(paths) - _MAX_LISTED_FILES
    listed_paths = ", ".join(map(format_code_span, paths[:_MAX_LISTED_FILES]))
    return f"{listed_paths} and {omitted_count:,} more" if omitted_count > 0 else listed_paths


def _format_usage(amount: UsageAmount) -> str:
    parts = (
        f"{amount.tokens:,} tokens" if amount.tokens else None,
        f"{format_decimal(amount.credits)} credits" if amount.credits else None,
    )
    return ", ".join(filter(None, parts))
