"""The properties of a session as a whole: its id, title, directories and end."""

from dataclasses import dataclass, field
from typing import NamedTuple

from avatar_bridge.common.containers import insert_bounded
from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot.events import WorkingContext
from avatar_bridge.copilot.paths import get_relative_path

_MAX_REPOSITORY_ROOTS = 16


class SessionStart(NamedTuple):
    """When and where a session started."""

    timestamp: float
    context: WorkingContext


@dataclass(slots=True)
class SessionMetadata:
    """The part of the state that belongs to no run."""

    session_id: str | None = None
    title: str | None = None
    started_at: float = 0.0
    starts: dict[str | None, SessionStart] = field(default_factory=dict)  # by session id: some users concatenate logs
    cwd: str | None = None
    git_root: str | None = None
    branch: str | None = None
    # Each repository, or directory outside one, in which the session has worked. The latest is last.
    repository_roots: dict[str, None] = field(default_factory=dict)
    context_tokens: int | None = None  # the size of the main agent's context window, used and available
    context_limit: int | None = None
    checklist: str | None = None  # the main agent's todos, in Markdown
    todo_call_count: int = 0  # the calls that may have changed the todos
    has_ended: bool = False
    crash_index: int = -1  # the last event before Copilot exited in the middle of its work, or -1

    def record_start(self, session_id: str | None, timestamp: float, context: WorkingContext) -> None:
        """Record a `session.start` event. A `session_id` of None keeps the current id."""
        self.session_id = session_id or self.session_id
        self.started_at = self.started_at or timestamp
        self.starts.setdefault(self.session_id, SessionStart(timestamp, context))

    def set_title(self, title: str | None) -> None:
        """Set the title to one line of `title`, unless that is blank."""
        self.title = truncate_line(title) or self.title

    def set_working_context(self, context: WorkingContext) -> bool:
        """Set the directories and the branch from `context`. Return whether a directory has changed."""
        has_changed = (self.cwd, self.git_root) != (context.cwd, context.git_root)
        self.cwd = context.cwd
        self.git_root = context.git_root
        self.branch = truncate_line(context.branch)
        if repository_root := context.git_root or context.cwd:
            self.repository_roots.pop(repository_root, None)
            insert_bounded(self.repository_roots, repository_root, None, _MAX_REPOSITORY_ROOTS)
        return has_changed

    def set_context_size(self, tokens: int | None, limit: int | None) -> None:
        """Record that the main agent's context window holds `tokens` of at most `limit`."""
        self.context_tokens = tokens
        self.context_limit = limit

    def record_todo_call(self, checklist: str | None) -> None:
        """Count a call that may have changed the todos. A non-empty `checklist` replaces the main agent's."""
        self.todo_call_count += 1
        self.checklist = checklist or self.checklist

    def mark_running(self) -> None:
        """Record that the session has started or continues."""
        self.has_ended = False

    def mark_ended(self) -> None:
        """Record that Copilot has left the session."""
        self.has_ended = True

    def mark_crashed(self, event_index: int) -> None:
        """Record that Copilot exited after `event_index`, while an agent was still live."""
        self.crash_index = event_index

    def find_repository_root(self, path: str) -> str | None:
        """Return the latest of `repository_roots` that contains `path`, or else the current one."""
        if len(self.repository_roots) > 1:
            for repository_root in reversed(self.repository_roots):
                if get_relative_path(path, repository_root) != path:
                    return repository_root
        return self.git_root or self.cwd
