"""How a tool call is displayed: on a card, in the details, on the timeline and in a transcript."""

from avatar_bridge.common.text import truncate_line, truncate_path
from avatar_bridge.common.timestamps import format_optional_timestamp, get_elapsed_seconds
from avatar_bridge.copilot.paths import get_relative_path
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.state.tool_calls import ToolCall
from avatar_bridge.schema.cards import CallView
from avatar_bridge.shell.commands import strip_leading_cd


def format_call_label(call: ToolCall, repository_root: str | None) -> str | None:
    """Return the subject of `call` on one line, with paths relative to `repository_root`, or else its tool's name."""
    if call.subject is None:
        return call.tool_name
    if isinstance(call.subject, tuple):
        return truncate_path(", ".join(get_relative_path(path, repository_root) for path in call.subject))
    if call.activity == "running":
        return truncate_line(strip_leading_cd(call.subject))
    return truncate_path(get_relative_path(call.subject, repository_root))


def resolve_call_label(call: ToolCall, state: SessionState) -> str | None:
    """Return the label of `call`. If its subject is the id of a run in `state`, that is the run's name."""
    if call.activity == "delegating" and isinstance(call.subject, str) and (run := state.runs.by_id.get(call.subject)):
        return run.resolved_name.display_name
    return format_call_label(call, state.metadata.git_root or state.metadata.cwd)


def build_call_view(call: ToolCall, label: str | None, *, shift_seconds: float = 0) -> CallView:
    """Return the view of `call` with `label`. `shift_seconds` is added to its start, for a replay."""
    is_completed = call.outcome in ("ok", "failed")
    return {
        "number": call.number,
        "tool": call.tool_name,
        "activity": call.activity,
        "label": label,
        "startedAt": format_optional_timestamp(call.started_at and call.started_at + shift_seconds),
        "seconds": round(get_elapsed_seconds(call.started_at, call.ended_at), 3) if is_completed else None,
        "outcome": call.outcome,
        "failure": call.failure,
    }
