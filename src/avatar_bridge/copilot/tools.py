"""Classifying Copilot's tools and built-in agent types, and reading the arguments and results of tool calls."""

import re
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from avatar_bridge.common.redaction import is_secret_name
from avatar_bridge.common.text import normalize_name
from avatar_bridge.copilot.apply_patch import parse_patch_sections
from avatar_bridge.schema.enums import Activity

# A "shell reader" reads from or writes to a background shell, and a "shell stopper" ends one. An "editor" reads or
# writes, depending on its `command` argument. An "external" tool comes from an MCP server or an extension.
ToolKind = Literal[
    "spawn", "question", "shell", "shell reader", "shell stopper", "editor", "todos", "external", "other"
]


class Tool(Struct, frozen=True):
    """The classification of a tool. A call's subject is what it works on, such as a path, a command or a query."""

    activity: Activity
    subject_keys: tuple[str, ...]  # the arguments that may hold the subject, in order of preference
    kind: ToolKind = "other"


_PATH_KEYS = ("path", "file_path", "filePath")
_GENERIC_KEYS = (*_PATH_KEYS, "command", "pattern", "query", "url", "summary", "title", "key", "name", "description")
_READ_FILE_TOOL = Tool("reading", _PATH_KEYS)
_WRITE_FILE_TOOL = Tool("writing", _PATH_KEYS)
_TOOLS_BY_NAME = frozendict(
    (name, tool)
    for names, tool in {
        "task runSubagent agent": Tool("delegating", ("description", "name"), "spawn"),
        "read_agent write_agent list_agents": Tool("delegating", ("agent_id",)),
        "ask_user": Tool("thinking", ("question", "message"), "question"),
        "exit_plan_mode": Tool("thinking", ("summary",), "question"),
        "report_intent think task_complete skill": Tool("thinking", ("intent", "skill", "summary")),
        "update_todo": Tool("thinking", (), "todos"),
        "sql": Tool("running", ("query", "description"), "todos"),
        "bash powershell shell local_shell": Tool("running", ("command",), "shell"),
        "read_bash write_bash read_powershell write_powershell": Tool("running", (), "shell reader"),
        "stop_bash stop_powershell": Tool("running", (), "shell stopper"),
        "view read show_file": _READ_FILE_TOOL,
        "grep rg glob lsp web_fetch web_search": Tool("reading", ("pattern", "query", "url", *_PATH_KEYS)),
        "edit create write str_replace insert apply_patch": _WRITE_FILE_TOOL,
        "str_replace_editor str_replace_based_edit_tool": Tool("writing", _PATH_KEYS, "editor"),
    }.items()
    for name in names.split()
)
_READING_TOOL_NAME = re.compile(r"(?:^|[-_./])(?:read|get|list|search|find|fetch|view)(?:$|[-_A-Z])")
_FILE_WRITING_TOOL_NAME = re.compile(r"(?:^|[-_./])(?:write|edit|create)_?[Ff]ile$")
_NON_ALPHANUMERIC = re.compile(r"[^a-zA-Z0-9]")


_BUILT_IN_TYPES = ("general-purpose", "explore", "task", "code-review", "research", "rubber-duck", "security-review")
_PLACEHOLDER_NAMES = frozenset(
    {normalize_name(agent_type + suffix) for agent_type in _BUILT_IN_TYPES for suffix in ("", "agent")}
    | {"remagent", "subagent"}
)


# Agent types


@lru_cache(maxsize=512)
def is_placeholder_name(name: str) -> bool:
    """Return whether `name` is a built-in agent type or its display name, and so identifies no team member."""
    return normalize_name(name) in _PLACEHOLDER_NAMES


def is_general_purpose(agent_type: str | None) -> bool:
    """Return whether `agent_type` is Copilot's default, `general-purpose`. None is the default too."""
    return agent_type is None or normalize_name(agent_type) == "generalpurpose"


# Tools and their arguments


def parse_tool_call(tool_name: str, raw_arguments: object) -> tuple[Tool, dict[str, Any], str | None]:
    """Return a call's tool, its arguments as a dict, and its untruncated subject or None."""
    tool = _classify_tool(tool_name)
    arguments = raw_arguments if isinstance(raw_arguments, dict) else _decode_arguments(raw_arguments)
    if tool.kind == "editor" and arguments.get("command") == "view":
        tool = _READ_FILE_TOOL
    for key in tool.subject_keys:
        if (subject := arguments.get(key)) and isinstance(subject, str):
            return tool, arguments, subject
    return tool, arguments, _summarize_arguments(arguments) if tool.kind == "external" else None


def get_target_files(subject: str | None, arguments: dict[str, Any]) -> list[str]:
    """Return the files that a writing call names. `subject` and `arguments` come from `parse_tool_call`."""
    return [subject] if subject else [section.path for section in parse_patch_sections(arguments)]


def is_mcp_server_tool(server_name: str, tool_name: str) -> bool:
    """Return whether `tool_name` has the form `<server>-<tool>` for the MCP server `server_name`."""
    return _NON_ALPHANUMERIC.sub("-", tool_name).startswith(_NON_ALPHANUMERIC.sub("-", server_name) + "-")


@lru_cache(maxsize=512)
def _classify_tool(name: str) -> Tool:
    if tool := _TOOLS_BY_NAME.get(name):
        return tool
    # Of a tool from an MCP server or an extension, only the name is known.
    if _FILE_WRITING_TOOL_NAME.search(name):
        return _WRITE_FILE_TOOL
    return Tool("reading" if _READING_TOOL_NAME.search(name) else "running", _GENERIC_KEYS, "external")


def _summarize_arguments(arguments: dict[str, Any]) -> str | None:
    """Return the first string in `arguments`, or else the scalar values with their names. Secrets are omitted."""
    visible = {key: value for key, value in arguments.items() if value not in (None, "") and not is_secret_name(key)}
    strings = (value for value in visible.values() if isinstance(value, str))
    scalars = (f"{key}: {value}" for key, value in visible.items() if not isinstance(value, dict | list))
    return next(strings, None) or ", ".join(scalars) or None


def _decode_arguments(raw_arguments: object) -> dict[str, Any]:
    if not isinstance(raw_arguments, str):
        return {}
    try:
        arguments = msgspec.json.decode(raw_arguments)
    except ValueError, RecursionError:
        return {"input": raw_arguments}  # apply_patch takes plain text
    return arguments if isinstance(arguments, dict) else {}
