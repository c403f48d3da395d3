"""Builds a unified diff for each file that one tool call changed."""

import difflib
import re
from typing import Any, NamedTuple

from avatar_bridge.copilot.apply_patch import parse_patch_sections
from avatar_bridge.copilot.events import ToolCompleted
from avatar_bridge.copilot.paths import normalize_path
from avatar_bridge.copilot.tool_results import decode_raw_text, get_written_files
from avatar_bridge.copilot.tools import get_target_files

_FILE_HEADER = re.compile(r"^diff --git .*", re.MULTILINE)
_TRUNCATION_MARKER = re.compile(r"^\[Truncated\b.*\]\s*\Z", re.MULTILINE)
_MARKER_SEARCH_LENGTH = 2000
_MAX_COMPARED_LINES = 1000  # difflib can take quadratic time


class FileDiff(NamedTuple):
    """The change that one tool call made to one file. The line counts are None if they are unknown."""

    path: str
    text: str
    is_rebuilt: bool  # `text` comes from the call's arguments, because Copilot truncated or omitted its diff
    added_line_count: int | None
    removed_line_count: int | None
    is_deleted: bool = False


def build_file_diffs(
    subject: str | None, arguments: dict[str, Any], completion: ToolCompleted.Data, cwd: str | None
) -> list[FileDiff]:
    """Return a diff for each file that a successful call wrote. `subject` is the file that its `arguments` name."""
    paths = get_written_files(get_target_files(subject, arguments), completion)
    logged_diffs = _split_diffs(decode_raw_text(completion.result.detailed_content) if completion.result else "")
    metrics = completion.tool_telemetry.metrics if completion.tool_telemetry and len(paths) == 1 else None
    patch_sections = {normalize_path(section.path, cwd): section for section in parse_patch_sections(arguments)}
    diffs = []
    for path in dict.fromkeys(paths):
        text = _find_diff(path, logged_diffs)
        section = patch_sections.get(normalize_path(path, cwd))
        if section and section.operation == "Delete":
            diffs.append(FileDiff(path, text or "", False, None, None, is_deleted=True))
            continue
        is_rebuilt = text is None
        if text is None:
            text = section.body if section else _rebuild_diff(arguments)
        if metrics and metrics.lines_added is not None:
            diffs.append(FileDiff(path, text, is_rebuilt, metrics.lines_added, metrics.lines_removed or 0))
        elif text or not is_rebuilt:
            signs = [line[:1] for line in text.split("\n")]
            diffs.append(FileDiff(path, text, is_rebuilt, signs.count("+"), signs.count("-")))
        else:
            diffs.append(FileDiff(path, text, is_rebuilt, None, None))
    return diffs


def _split_diffs(content: str) -> dict[str, str | None]:
    """Return the hunks of each file in `content` by its header line, or None where Copilot truncated them."""
    bodies = zip(_FILE_HEADER.findall(content), _FILE_HEADER.split(content)[1:], strict=True)
    return {
        header: None if _TRUNCATION_MARKER.search(body[-_MARKER_SEARCH_LENGTH:]) else _extract_hunks(body)
        for header, body in bodies
    }


def _extract_hunks(body: str) -> str:
    start = body.find("\n@@")
    return body[start + 1 :].strip("\n") if start >= 0 else ""


def _find_diff(path: str, diffs_by_header: dict[str, str | None]) -> str | None:
    name = path.replace("\\", "/").lstrip("/")
    # Copilot's header has the absolute path. A relative `path` may be a suffix of several, so the shortest wins.
    suffixes = (f" b/{name}", f" b//{name}") if path.startswith("/") else (f" b/{name}", f"/{name}")
    headers = [header for header in diffs_by_header if header.replace("\\", "/").rstrip().endswith(suffixes)]
    return diffs_by_header[min(headers, key=len)] if headers else None


def _rebuild_diff(arguments: dict[str, Any]) -> str:
    """Return a diff between the old and the new text in the `arguments` of an editing call."""
    new_text = next(filter(None, map(arguments.get, ("new_str", "new_string", "file_text", "content"))), None)
    old_lines = _split_lines(arguments.get("old_str") or arguments.get("old_string"))
    new_lines = _split_lines(new_text)
    if old_lines and max(len(old_lines), len(new_lines)) <= _MAX_COMPARED_LINES:
        diff_lines = list(difflib.unified_diff(old_lines, new_lines, lineterm=""))[2:]
        # The line numbers are dropped, because they count from the start of the excerpt and not of the file.
        return "\n".join("@@" if line.startswith("@@") else line for line in diff_lines)
    return "\n".join([*(f"-{line}" for line in old_lines), *(f"+{line}" for line in new_lines)])


def _split_lines(text: object) -> list[str]:
    return text.removesuffix("\n").split("\n") if text and isinstance(text, str) else []
