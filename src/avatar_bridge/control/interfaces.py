"""What this package needs from the higher layers, which it may not import.

`hub.session.Session` satisfies `ControlledSession`, and `sources.extension.ExtensionSource` satisfies `CommandChannel`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from avatar_bridge.engine.stage import Stage
from avatar_bridge.schema.session import SourceKind
from avatar_bridge.squad.reader import Team


class CommandChannel(Protocol):
    """A connection to an extension, which executes commands in Copilot."""

    @property
    def is_responsive(self) -> bool:
        """False while Copilot is suspended or does not respond to pings."""

    async def send_request(self, command: Mapping[str, object], /) -> dict[str, Any] | None:
        """Execute `command`, and return its result, if it has one.

        Raises CommandRejectedError if it had no effect, and CommandOutcomeUnknownError if it may have had one.
        """


class _EventSource(Protocol):
    kind: SourceKind


class _Project(Protocol):
    team: Team
    work_tree: Path


class _ReplyReader(Protocol):
    async def find_reply(self, instance_id: str, prompt_event_id: str, /) -> str | None: ...


class ControlledSession(Protocol):
    """A read-only view of a session. The members are properties, so that an implementation may narrow their types."""

    @property
    def log_id(self) -> str | None:
        """The id of the session's log."""

    @property
    def stage(self) -> Stage:
        """The state that the session's events have produced."""

    @property
    def source(self) -> _EventSource:
        """Where the events come from."""

    @property
    def extension(self) -> CommandChannel | None:
        """The connection to Copilot, or None if the events come from another source."""

    @property
    def project(self) -> _Project | None:
        """The project of the current working directory, or None if that is unknown."""

    @property
    def review_service(self) -> _ReplyReader:
        """The reader of the runs' transcripts."""

    @property
    def is_loading(self) -> bool:
        """Whether past events are still being read, so that `stage` is incomplete."""

    @property
    def has_log_file(self) -> bool:
        """Whether the log is on disk. The store may keep a session's text only while it is."""
