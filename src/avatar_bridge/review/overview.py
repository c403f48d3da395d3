"""Converts a session's turns, decisions, plan and todos to their JSON type."""

from avatar_bridge.common.timestamps import format_optional_timestamp
from avatar_bridge.engine.views.overview import Overview, TurnOverview
from avatar_bridge.review.markdown import parse_markdown
from avatar_bridge.schema.review import OverviewView, Todo, TurnView


def build_overview_view(overview: Overview, max_decisions: int, plan: str | None, todos: list[Todo]) -> OverviewView:
    """Return all turns of `overview` and its last `max_decisions` decisions, with their Markdown parsed."""
    return {
        "turnCount": overview.turn_count,
        "turns": list(map(_build_turn_view, overview.turns)),
        "decisionCount": len(overview.decisions),
        "decisions": [
            {
                "at": format_optional_timestamp(recorded_at),
                "instanceId": instance_id,
                "name": name,
                "title": title,
                "text": parse_markdown(text),
            }
            for recorded_at, instance_id, name, title, text in overview.decisions[-max_decisions:]
        ],
        "plan": parse_markdown(plan),
        "todos": todos,
    }


def _build_turn_view(turn: TurnOverview) -> TurnView:
    status, error = turn.interruption or (None, None)
    return {
        "number": turn.number,
        "at": format_optional_timestamp(turn.started_at),
        "prompt": turn.prompt,
        "summary": parse_markdown(turn.summary),
        "cutShort": status,
        "error": error,
        "runs": [
            {
                "instanceId": run.instance_id,
                "name": run.name,
                "task": run.task,
                "status": run.status,
                "inTrouble": bool(run.trouble),
            }
            for run in turn.runs
        ],
    }
