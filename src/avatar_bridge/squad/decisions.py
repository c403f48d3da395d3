"""Extracting the decisions that members record, through Squad's MCP server or as files in `decisions/inbox/`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from avatar_bridge.common.text import truncate_line, truncate_middle

_INBOX_PATH = r"decisions[/\\]+inbox[/\\]+(?P<name>[^/\\\s\"'<>|;&*]{1,200})"
_INBOX_FILE = re.compile(rf"(?:^|[/\\]){_INBOX_PATH}$")
_SHELL_WRITE = re.compile(
    rf"(?:>|\btee\s|\b(?:Set-Content|Add-Content|Out-File)\s)(?:\s{{0,9}}-\w{{1,20}})?\s{{0,9}}[^\s>]{{0,300}}?{_INBOX_PATH}"
)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?(\w++)[^\n<]*+\n")
_HEADING = re.compile(r"^#{1,6} +(?:[0-9][0-9TZ:.+-]{9,31} {0,3}[:—–-]? +)?(.+)", re.MULTILINE)
_STATE_WRITE_TOOLS = ("squad_state_write", "squad_state_append")


class Decision(NamedTuple):
    """One decision that a member recorded for the team."""

    key: str  # a later decision with the same key is a new version of it
    title: str
    text: str | None


def extract_decisions_from_tool_call(tool: str, arguments: dict[str, Any]) -> list[Decision]:
    """Return the decisions that a call of the MCP tool `tool` with `arguments` records."""
    is_decision_memory = (
        tool.endswith(("memory_write", "memory.write")) and str(arguments.get("class")).lower() == "decision"
    )
    if is_decision_memory or tool.endswith("squad_decide"):
        text = truncate_middle(arguments.get("body") or arguments.get("content"))
        title = truncate_line(arguments.get("summary") or arguments.get("title") or text)
        return [Decision(f"{title} {hash(text)}", title, text)] if title else []
    if tool.endswith(_STATE_WRITE_TOOLS) and isinstance(path := arguments.get("key") or arguments.get("path"), str):
        return extract_decisions_from_edits({path: arguments.get("content")})
    return []


def extract_decisions_from_edits(contents_by_path: Mapping[str, object]) -> list[Decision]:
    """Return the decisions that writing `contents_by_path` records. A content that is not a string is unknown."""
    matches = ((_INBOX_FILE.search(path), text) for path, text in contents_by_path.items() if "inbox" in path)
    return [_parse_decision_file(match["name"], text) for match, text in matches if match]


def extract_decisions_from_command(command: str) -> list[Decision]:
    """Return the decision that the shell `command` writes to the inbox. Only a here-document gives its text."""
    if "inbox" not in command or not (match := _SHELL_WRITE.search(command)):
        return []
    line_start = command.rfind("\n", 0, match.start()) + 1
    content = None
    if here_document := _HERE_DOCUMENT.search(command, line_start):
        content = command[here_document.end() :].partition(f"\n{here_document[1]}")[0]
    return [_parse_decision_file(match["name"], content)]


def _parse_decision_file(file_name: str, content: object) -> Decision:
    text = truncate_middle(content)
    if text and (heading := _HEADING.match(text)) and (title := truncate_line(heading[1])):
        return Decision(file_name, title, text[heading.end() :].strip() or None)
    return Decision(file_name, file_name.removesuffix(".md").replace("-", " "), text)
