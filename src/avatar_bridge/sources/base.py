"""The interface of a source, and the items that it yields to its session."""

import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from typing import Literal, NamedTuple

from avatar_bridge.copilot.events import Event
from avatar_bridge.schema.session import Playback, SourceKind
from avatar_bridge.storage.history.logs import StoredSessionInfo

_MAX_BUFFER_BYTES = 4 * 2**20

LivenessState = Literal["live", "silent", "exited"]
# Returns what the store knows about the session of a log.
StoredInfoLoader = Callable[[Path], Awaitable[StoredSessionInfo]]


class Reset:
    """Discard all events so far. The source starts loading again from its first event."""


class Loading(NamedTuple):
    """The progress in reading past events, from 0 to 1. None means that the source has caught up."""

    progress: float | None


class Liveness(NamedTuple):
    """Whether Copilot still runs the session. `silent`: its log has long had no event, or it does not answer pings."""

    state: LivenessState


class SourceProblem(NamedTuple):
    """A warning for the user. None clears the previous one."""

    text: str | None


class PlaybackChanged(NamedTuple):
    """The current position and speed of a replay."""

    playback: Playback


class PreviewComplete:
    """A replay has yielded its entire recording once, before it starts to play."""


SourceItem = list[Event] | Reset | PreviewComplete | Loading | Liveness | SourceProblem | PlaybackChanged


class Source:
    """The base class of all sources. By itself it has no events, and serves a session that has yet to start."""

    kind: SourceKind = "live"
    log: Path | None = None  # from which all its events can be read again
    recent_events: RecentEventBuffer | None = None  # the events that may not be in a log
    shift_seconds = 0.0  # added to the timestamps in the log

    async def read_items(self) -> AsyncGenerator[SourceItem]:
        """Yield batches of events and control items, until the source ends."""
        yield Loading(None)

    def set_has_viewers(self, has_viewers: bool) -> None:
        """Tell the source whether its session has viewers. Without any, it may slow down or pause."""


class RecentEventBuffer:
    """The raw event lines of the last `max_age_seconds`, up to 4 MiB."""

    def __init__(self, max_age_seconds: float = float("inf")) -> None:
        self.is_complete = True  # nothing has been evicted
        self._max_age_seconds = max_age_seconds
        self._chunks: deque[tuple[float, bytes]] = deque()  # each with the monotonic time of its arrival
        self._byte_count = 0

    def add_chunk(self, chunk: bytes) -> None:
        """Append `chunk`, and evict the older chunks that exceed a limit."""
        now, chunks = time.monotonic(), self._chunks
        chunks.append((now, chunk))
        self._byte_count += len(chunk)
        while len(chunks) > 1 and (self._byte_count > _MAX_BUFFER_BYTES or now - chunks[0][0] > self._max_age_seconds):
            self._byte_count -= len(chunks.popleft()[1])
            self.is_complete = False

    def get_complete_lines(self) -> bytes:
        """Return the content up to its last newline. The first line may lack its start."""
        content = b"".join(chunk for _, chunk in self._chunks)
        return content[: content.rfind(b"\n") + 1]
