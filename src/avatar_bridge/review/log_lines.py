"""Finds one run's lines in a log by a byte search, without decoding the other lines."""

import io
from collections.abc import Iterator
from pathlib import Path

import msgspec

from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import open_shared
from avatar_bridge.copilot.decoder import MAX_LINE_BYTES
from avatar_bridge.copilot.logs import LogReader

_CHUNK_BYTES = 2**20

ByteRange = tuple[int, int]  # a line's offset and length


class LineFinder:
    """Selects the lines that contain one of `ids`, or with no ids, the lines that have no `agentId`.

    The selection may hold lines of other agents, so the caller must check each event.
    """

    def __init__(self, *ids: str | None) -> None:
        self._encoded_ids = [msgspec.json.encode(value)[1:-1] for value in dict.fromkeys(ids) if value]

    def find_lines(self, content: bytes, end: int) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and the bytes of each selected line of `content[:end]`, which must end with a newline."""
        if not self._encoded_ids:
            yield from _find_main_agent_lines(content, end)
            return
        spans = {span for pattern in self._encoded_ids for span in _find_line_spans(pattern, content, end)}
        yield from ((start, content[start:stop]) for start, stop in sorted(spans))


def _find_line_spans(pattern: bytes, content: bytes, end: int) -> Iterator[tuple[int, int]]:
    stop = 0
    while (match_offset := content.find(pattern, stop, end)) >= 0:
        stop = content.find(b"\n", match_offset) + 1
        yield content.rfind(b"\n", 0, match_offset) + 1, stop


def _find_main_agent_lines(content: bytes, end: int) -> Iterator[tuple[int, bytes]]:
    offset = 0
    for line in io.BytesIO(content):
        if offset >= end:
            return
        # Copilot writes `agentId` after `data`, so it follows the second-to-last closing brace.
        if line.find(b'"agentId":"', line.rfind(b"}", 0, line.rfind(b"}"))) < 0:
            yield offset, line
        offset += len(line)


class LogLineReader:
    """Reads the lines that `finder` selects from the growing file `log`."""

    def __init__(self, log: Path, finder: LineFinder) -> None:
        self._reader, self._finder = LogReader(log), finder
        self._partial_line = b""

    def read_new_lines(self) -> Iterator[tuple[ByteRange, bytes]]:
        """Yield the range and bytes of each line added since the last call. Raises FileError or LogRewrittenError."""
        while chunk := self._reader.read_bytes(_CHUNK_BYTES):
            content = self._partial_line + chunk
            end = content.rfind(b"\n") + 1
            content_offset = self._reader.offset - len(content)
            self._partial_line = content[end:] if len(content) - end <= MAX_LINE_BYTES else b""
            for offset, line in self._finder.find_lines(content, end):
                yield (content_offset + offset, len(line)), line
        if self._partial_line.rstrip().endswith(b"}"):  # a last line may never get its newline
            yield (self._reader.offset - len(self._partial_line), len(self._partial_line)), self._partial_line + b"\n"

    def read_line(self, byte_range: ByteRange) -> bytes:
        """Return the line at `byte_range`, with a newline appended. Raises FileError."""
        offset, length = byte_range
        try:
            with open_shared(self._reader.path) as file:
                file.seek(offset)
                return file.read(length) + b"\n"
        except OSError as error:
            raise FileError(self._reader.path, error) from None
