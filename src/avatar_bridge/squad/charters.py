"""Parsing `charter.md`, the file that defines one agent of a Squad team."""

import re
from functools import lru_cache
from typing import NamedTuple

from avatar_bridge.squad.files import TeamFileError
from avatar_bridge.squad.markdown import find_field_value, parse_blocks, reject_placeholder

_MAX_HEADER_LINES = 30
_MAX_HEADER_LENGTH = 4000


class Charter(NamedTuple):
    """The identity that a charter states. `tagline` is the quote below its title."""

    name: str | None = None
    role: str | None = None
    tagline: str | None = None


def parse_charter(source: str) -> Charter:
    """Return the identity stated in the Markdown `source`. Raises TeamFileError if it is blank."""
    if not source.strip():
        raise TeamFileError("is empty")
    # The name, role and tagline are at the top. The rest can be long, so it is not parsed.
    return _parse_header("\n".join(source[:_MAX_HEADER_LENGTH].splitlines()[:_MAX_HEADER_LINES]))


@lru_cache(maxsize=512)
def _parse_header(header: str) -> Charter:
    blocks = list(parse_blocks(header))
    title = next((block.text.plain for block in blocks if block.kind == "heading"), "")
    title_parts = re.split(r"\s[—–-]\s", title)  # "Name — Role"
    name = title_parts[0]
    role = title_parts[1] if len(title_parts) > 1 else None
    tagline = next((block.text.plain for block in blocks if block.kind == "quote" and not block.headings), None)
    return Charter(
        name=find_field_value(blocks, "name") or reject_placeholder(name),
        role=find_field_value(blocks, "role") or reject_placeholder(role),
        tagline=reject_placeholder(tagline),
    )
