"""Parsing the patch format of the `apply_patch` tool."""

import re
from itertools import batched
from typing import Any, Literal, NamedTuple

_SECTION_HEADER = re.compile(
    r"^\*\*\* (?:(Add|Update|Delete) File: (.{1,1024})|End Patch.*)\n?(?:\*\*\* Move to: (.{1,1024})\n)?", re.MULTILINE
)


class PatchSection(NamedTuple):
    """What a patch does to one file. A move is two sections: a deletion, and an update of the new path."""

    operation: Literal["Add", "Update", "Delete"]
    path: str
    body: str = ""


def parse_patch_sections(arguments: dict[str, Any]) -> list[PatchSection]:
    """Return the sections of the patch in a tool call's `arguments`, or an empty list if there is no patch."""
    patch = arguments.get("input") or arguments.get("patch")
    if not isinstance(patch, str):
        return []
    sections: list[PatchSection] = []
    # After the preamble, `split` returns the three groups of each header and then the text that follows it.
    parts: list[Any] = _SECTION_HEADER.split(patch)[1:]
    for operation, path, new_path, body in batched(parts, 4, strict=True):
        if operation and new_path:
            sections.append(PatchSection("Delete", path.strip()))
            sections.append(PatchSection("Update", new_path.strip(), body.strip("\n")))
        elif operation:
            sections.append(PatchSection(operation, path.strip(), body.strip("\n")))
    return sections
