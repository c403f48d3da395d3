"""Parsing the prompt with which Squad's coordinator spawns a member."""

import re
from typing import NamedTuple

_SQUAD_PROMPT_START = re.compile(r"\W{0,200}you(?: are|['’]re) ", re.IGNORECASE)
_LINE_START = r"^[ \t>#*_-]{0,12}"
# The most reliable marker is first: a charter may also mention a task.
_REQUEST_MARKERS = (
    re.compile(_LINE_START + r"(?:the )?\w{1,30}(?: \w{1,30})? says[*_]{0,2}:", re.MULTILINE | re.IGNORECASE),
    re.compile(_LINE_START + r"(?:your )?task[*_]{0,2}(?::|[ \t]{0,4}$)", re.MULTILINE | re.IGNORECASE),
)
_TEAM_ROOT_LINE = re.compile(_LINE_START + r"TEAM[ _]ROOT\b", re.MULTILINE)
_RULES_MARKER = re.compile(_LINE_START + r"(?:Do the work\.|AFTER work\b|⚠️? OUTPUT:)", re.MULTILINE)
_DO_THE_WORK_LINE = re.compile(_LINE_START + r"Do the work\.", re.MULTILINE)
_REQUESTED_BY_LINE = re.compile(_LINE_START + r"Requested by\b", re.MULTILINE)
_WORK_TREE_PATH_LINE = re.compile(
    _LINE_START + r"WORKTREE_PATH[*_]{0,2}:[ \t*`\"]{0,6}([^\n`\"]{1,1000})", re.MULTILINE
)


class PromptParts(NamedTuple):
    """Three consecutive parts of a prompt: the member's charter, the actual request, and Squad's standard rules."""

    charter: str
    request: str
    rules: str


def split_prompt(prompt: str) -> PromptParts:
    """Split `prompt` into its parts. A prompt that is not in Squad's format is returned entirely as `request`."""
    if not _SQUAD_PROMPT_START.match(prompt):
        return PromptParts("", prompt, "")
    request_start = _find_request_start(prompt)
    request_end = _find_request_end(prompt, request_start) if request_start else len(prompt)
    return PromptParts(prompt[:request_start], prompt[request_start:request_end], prompt[request_end:])


def _find_request_start(prompt: str) -> int:
    charter_end_match = _TEAM_ROOT_LINE.search(prompt) if "CHARTER" in prompt else None
    charter_end = charter_end_match.start() if charter_end_match else 0
    for marker in _REQUEST_MARKERS:
        # TEAM ROOT may also follow the request, so the search is repeated from the start.
        if match := marker.search(prompt, charter_end) or marker.search(prompt):
            return match.start()
    match = _REQUESTED_BY_LINE.search(prompt, charter_end)
    return match.start() if match else charter_end


def _find_request_end(prompt: str, request_start: int) -> int:
    # The request may itself contain "Do the work.", so the last occurrence begins the rules.
    offsets = (match.start() for match in _DO_THE_WORK_LINE.finditer(prompt, request_start + 1))
    match = _RULES_MARKER.search(prompt, max(offsets, default=request_start + 1))
    return match.start() if match else len(prompt)


def find_assigned_work_tree(prompt: str) -> str | None:
    """Return the path in the `WORKTREE_PATH` line of `prompt`, or None if there is no such path."""
    match = _WORK_TREE_PATH_LINE.search(prompt)
    path = match[1].strip() if match else ""
    return path if re.match(r"[/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]", path) else None
