"""The names and one-line labels that all views share."""

from avatar_bridge.common.text import MAX_LINE_LENGTH, truncate_line, truncate_path
from avatar_bridge.copilot.paths import get_relative_path
from avatar_bridge.engine.state.run import PendingRequest, Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.schema.cards import MainAgentState
from avatar_bridge.shell.commands import strip_leading_cd

_MAX_FAILURE_SUBJECT_LENGTH = 120
_MAX_REQUEST_PATH_LENGTH = MAX_LINE_LENGTH - 20  # leaves room for the label's prefix


def get_display_name(run: Run, state: SessionState) -> str:
    """Return the name of `run`, which may be the main agent."""
    return get_main_agent_name(state) if run is state.main_agent else run.resolved_name.display_name


def get_unique_name(run: Run, state: SessionState) -> str:
    """Return the name of `run`, with its number if another live run has the same name."""
    name = get_display_name(run, state)
    if run.is_started_subagent and state.runs.count_live_runs(name) > (1 if run in state.runs.live else 0):
        return f"{name} #{run.number_in_group if run.resolved_name.identity_key else run.number}"
    return name


def get_main_agent_name(state: SessionState) -> str:
    """Return the name of the coordinator or other agent that is selected, or else "Copilot"."""
    labels = state.selection.get_displayed_labels(state.clock.now, is_main_agent_idle=not state.main_agent.is_live)
    if state.roster.coordinator and any(map(state.roster.is_coordinator, labels)):
        return state.roster.coordinator
    return next(iter(labels), "Copilot")


def get_main_agent_state(state: SessionState) -> MainAgentState:
    """Return the status of the main agent, as the session's views show it."""
    if state.metadata.has_ended:
        return "ended"
    match state.main_agent.status:
        case "working" | "waiting" | "failed" as status:
            return status
    return "idle"


def shorten_path(path: str, state: SessionState) -> str:
    """Return `path` relative to the session's repository that contains it, if any."""
    return get_relative_path(path, state.metadata.find_repository_root(path))


def get_run_error(run: Run) -> str | None:
    """Return the error of `run` if that is what ended it, else None."""
    return run.error if run.status == "failed" or run.is_over_credit_limit else None


def format_trouble(run: Run, state: SessionState, *, include_command: bool = True) -> str | None:
    """Return the `trouble` field of a card: a rate limit or a repeated failure of `run`, or None."""
    if run.is_rate_limited and (run.is_live or not run.repeated_failure):
        return f"The model {'is' if run.is_live else 'was'} rate limited"
    return format_repeated_failure(run, state, include_command=include_command) if run.failure_counter else None


def format_repeated_failure(run: Run, state: SessionState, *, include_command: bool = True) -> str | None:
    """Return a sentence on the edit or command at which `run` keeps failing, or None if there is none."""
    if not (streak := run.repeated_failure):
        return None
    if streak.kind == "edit":
        path = truncate_path(shorten_path(streak.subject, state), _MAX_FAILURE_SUBJECT_LENGTH)
        return f"Failed {streak.count} times to edit {path}"
    if include_command and (command := truncate_line(strip_leading_cd(streak.subject), _MAX_FAILURE_SUBJECT_LENGTH)):
        return f"Failed {streak.count} times: {command}"
    return f"Failed {streak.count} times at one command"


def format_request_label(request: PendingRequest, state: SessionState) -> str:
    """Return what `request` asks of the user, on one line."""
    subject = request.subject or ""
    if request.is_path_subject:
        subject = truncate_path(shorten_path(subject, state), _MAX_REQUEST_PATH_LENGTH) or ""
    elif request.label_prefix == "Run":
        subject = strip_leading_cd(subject)
    origin = f"Left over from {request.requester.resolved_name.display_name}" if request.is_orphaned else None
    return truncate_line(": ".join(filter(None, (origin, request.label_prefix, subject)))) or "An answer"
