"""Reading and decoding one of a team's files."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from avatar_bridge.common.files import open_shared

MAX_FILE_BYTES = 4 * 2**20


class TeamFileError(Exception):
    """A team file is invalid or partially written.

    The message is a phrase that follows the file's path, such as "is empty". `partial_result` is what could be parsed
    despite the error, or None.
    """

    def __init__(self, problem: str, partial_result: object = None) -> None:
        super().__init__(problem)
        self.partial_result = partial_result


class FileContent(NamedTuple):
    """The decoded text of a file."""

    text: str
    is_lossy: bool  # some bytes were undecodable, and became U+FFFD


def read_text(path: Path) -> str | None:
    """Return the text of `path`, or None if it is not a file. Raises TeamFileError."""
    content = read_content(path)
    return content.text if content else None


def read_content(path: Path, max_bytes: int = MAX_FILE_BYTES) -> FileContent | None:
    """Return the content of `path`, or None if it is not a file.

    Raises TeamFileError if it is unreadable or larger than `max_bytes`.
    """
    try:
        if not path.is_file():
            return None
        with open_shared(path) as file:
            content = file.read(max_bytes + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise TeamFileError(f"cannot be read ({error.strerror})") from None
    if len(content) > max_bytes:
        size_text = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
        raise TeamFileError(f"is larger than {size_text}")
    return decode_content(content)


def decode_content(content: bytes) -> FileContent:
    """Decode `content` as UTF-8, UTF-16 or UTF-32, whichever its first bytes indicate."""
    encoding = json.detect_encoding(content)
    text = content.decode(encoding, "replace")
    return FileContent(text, is_lossy=text != content.decode(encoding, "ignore"))


def parse_json(text: str) -> object:
    """Return the value of the JSON `text`. Raises TeamFileError, with the line number, if it is invalid."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        offset_match = re.search(r"\(byte ([0-9]+)\)", str(error))
        error_offset = int(offset_match[1]) if offset_match else None
        line_number = text.encode()[:error_offset].count(b"\n") + 1
        raise TeamFileError(f"is not valid JSON (line {line_number})") from None
