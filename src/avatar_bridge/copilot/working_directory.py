"""Tracking a session's working directory, which selects the team that names its runs."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from avatar_bridge.common.git import Revision
from avatar_bridge.copilot.events import (
    Event,
    SessionResumed,
    SessionStarted,
    WorkingContext,
    WorkingContextChanged,
    get_working_context,
)

# How long an initial directory takes precedence over the events. "always": they never override it. "initial": until
# the session changes its directory. "fallback": until an event states a directory that exists on this machine.
DirectoryPrecedence = Literal["always", "initial", "fallback"]

_CONTEXT_EVENT_TYPES = frozenset((SessionStarted, SessionResumed, WorkingContextChanged))
_MAX_REVISIONS = 256


def find_local_directory(context: WorkingContext) -> Path | None:
    """Return the working directory of `context` if it exists on this machine, or else None."""
    if context.cwd and Path(context.cwd).is_absolute() and os.path.isdir(context.cwd):
        return Path(context.cwd)
    return None


class WorkingDirectoryTracker:
    """Keeps `directory` at a session's working directory. `resolve_directory` maps a context to a local directory."""

    def __init__(
        self,
        initial_directory: Path | None,
        precedence: DirectoryPrecedence,
        resolve_directory: Callable[[WorkingContext], Path | None] = find_local_directory,
    ) -> None:
        self.directory = initial_directory
        self.fallback_directory: Path | None = None  # used if no directory is known and the logged one is missing
        self._initial_directory = initial_directory
        self._precedence = precedence if initial_directory else "fallback"
        self._resolve_directory = resolve_directory
        self._logged_cwd: str | None = None
        self._revisions: dict[Revision, None] = {}  # an ordered set

    @property
    def warning(self) -> str | None:
        """The warning for the user if the events state a directory and `directory` is still unknown."""
        if self.directory or not self._logged_cwd:
            return None
        return f"the session's directory, {self._logged_cwd}, is not on this machine; give --project to name its agents"

    def reset(self) -> None:
        """Return to the state before the first event."""
        self.directory = self._initial_directory
        self._logged_cwd = None
        self._revisions = {}

    def get_revisions(self) -> tuple[Revision, ...]:
        """Return the git revisions that the events have stated, newest first."""
        return tuple(reversed(self._revisions))[:_MAX_REVISIONS]

    def split_by_directory(self, events: list[Event]) -> Iterator[list[Event]]:
        """Yield `events` in batches, split before each one that states a directory. `directory` follows the batches."""
        start = 0
        if not _CONTEXT_EVENT_TYPES.isdisjoint(map(type, events)):
            context_indexes = [index for index, event in enumerate(events) if type(event) in _CONTEXT_EVENT_TYPES]
            for index in context_indexes:
                if context := get_working_context(events[index]):
                    if index > start:
                        yield events[start:index]
                    start = index
                    if self._precedence != "always":
                        self._update_directory(context)
                    if context.branch or context.head_commit:
                        self._revisions[Revision(context.branch, context.head_commit)] = None
        yield events[start:] if start else events

    def _update_directory(self, context: WorkingContext) -> None:
        is_overridden = self._logged_cwd is None and self._precedence == "initial"
        has_changed = context.cwd != self._logged_cwd
        self._logged_cwd = context.cwd
        if has_changed and not is_overridden:
            self.directory = self._resolve_directory(context) or self.directory or self.fallback_directory
