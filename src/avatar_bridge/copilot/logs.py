"""Reading an `events.jsonl` that may grow, shrink or be replaced during the read."""

import codecs
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import open_shared
from avatar_bridge.copilot.clock import TimestampReader
from avatar_bridge.copilot.decoder import MAX_LINE_BYTES, Decoder
from avatar_bridge.copilot.events import Event, SessionResumed

CHUNK_BYTES = 256 * 1024
_OPEN_FILE_BLOCKS_RENAME = sys.platform == "win32"
_SAMPLE_BYTES = 512
_HEAD_BYTES = 128 * 1024
_INITIAL_TAIL_BYTES = 16 * 1024


class LogRewrittenError(Exception):
    """The log no longer starts with the bytes that were already read."""


class LogReader:
    """Reads the log at `path` incrementally. The file is open only during a read, so Windows can still replace it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.size = 0  # of the file at the last read
        self.decoder = Decoder(str(path))
        self._inode = 0
        self._head = self._tail = b""  # samples of the first and the last bytes that were read

    @property
    def progress(self) -> float:
        """The fraction of the file that has been read, from 0 to 1."""
        return min(1.0, self.offset / self.size) if self.size else 1.0

    def read_events(self) -> list[Event] | None:
        """Return the next events, or None at the current end of the file. Raises FileError or LogRewrittenError."""
        if chunk := self.read_bytes():
            return self.decoder.feed(chunk)
        return self.decoder.flush_unterminated_line() or None

    def read_bytes(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        """Return up to `max_bytes` from `offset`, and advance it. Raises FileError or LogRewrittenError."""
        try:
            with open_shared(self.path) as file:
                status = os.fstat(file.fileno())
                if self.offset and (status.st_ino != self._inode or not self._matches_samples(file)):
                    raise LogRewrittenError
                chunk = file.read(max_bytes)
        except OSError as error:
            raise FileError(self.path, error) from None
        self._inode = status.st_ino
        self.size = status.st_size
        self._head += chunk[: _SAMPLE_BYTES - len(self._head)]
        _reject_utf16(self.path, self._head)
        self._tail = (self._tail + chunk[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]
        self.offset += len(chunk)
        return chunk

    def _matches_samples(self, file: BinaryIO) -> bool:
        """Return whether `file` still has both samples. If so, its position is `offset`."""
        # The size alone would miss a log that was truncated and has grown again. Event ids make the samples unique.
        head = file.read(len(self._head))
        file.seek(self.offset - len(self._tail))
        return head == self._head and file.read(len(self._tail)) == self._tail


def _reject_utf16(path: Path, head: bytes) -> None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FileError(path, "is UTF-16 or UTF-32 text, but a Copilot log is UTF-8; use the original events.jsonl")


def read_batches(path: Path) -> Iterator[tuple[list[Event], int]]:
    """Yield the events of the log or pipe at `path` in batches, with the bytes read so far. Raises FileError."""
    decoder = Decoder(str(path))
    byte_count = 0
    for chunk in _read_chunks(path):
        byte_count += len(chunk)
        yield decoder.feed(chunk), byte_count
    yield decoder.finish(), byte_count


def _read_chunks(path: Path) -> Iterator[bytes]:
    """Yield the content of the log or pipe at `path`. On Windows, a log is closed between chunks. Raises FileError."""
    try:
        if _OPEN_FILE_BLOCKS_RENAME and path.is_file():
            yield from iter(LogReader(path).read_bytes, b"")
            return
        with open_shared(path) as file:
            _reject_utf16(path, file.peek(2))
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise FileError(path, error) from None
    except LogRewrittenError:
        raise FileError(path, "was replaced while it was being read; try again") from None


def read_events(path: str | os.PathLike[str]) -> Iterator[Event]:
    """Yield the events of the Copilot log at `path`. Malformed lines are logged and skipped. Raises BridgeError."""
    for events, _ in read_batches(Path(path)):
        yield from events


def get_last_resume_time(events: list[Event]) -> float:
    """Return the timestamp of the last resume in `events`, or 0."""
    if SessionResumed not in map(type, events):
        return 0
    return max(TimestampReader().read_time(event) for event in events if isinstance(event, SessionResumed))


def read_first_events(path: Path) -> list[Event]:
    """Return the first events of the log at `path`, which have its directory and its first prompt. Raises OSError."""
    with open_shared(path) as file:
        head = file.read(_HEAD_BYTES)
    return Decoder(quiet=True).feed(head)


def read_last_events(path: Path) -> list[Event]:
    """Return the last events of the log at `path`, including one with a timestamp if there is any. Raises OSError."""
    window_bytes = _INITIAL_TAIL_BYTES
    while True:
        with open_shared(path) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - window_bytes))
            tail = file.read()
        decoder = Decoder(quiet=True)
        events = decoder.feed(tail) + decoder.finish()
        if any(map(TimestampReader().read_time, events)) or window_bytes >= min(size, MAX_LINE_BYTES):
            return events
        window_bytes *= 4
