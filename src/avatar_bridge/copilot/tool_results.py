"""Reads the result of a tool call. `completion` is the data of its `tool.execution_complete` event."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Raw

from avatar_bridge.common.text import replace_surrogates, truncate_line
from avatar_bridge.copilot.events import ToolCompleted

# Copilot appends a trailer in angle brackets to a shell command's output, with its exit status or its shell's id.
_MAX_TRAILER_BYTES = 512


_TRAILER_SHELL_ID = re.compile(r"<command [^<>]{0,60}shellId: ([^\s>]{1,100})")


_TRAILER_EXIT_STATUS = re.compile(r"exit code (-?[0-9]{1,10})>\Z")


# It matches the result as raw JSON, so it begins with the opening quote.
_BACKGROUND_NOTICE = re.compile(rb'"Agent (?:started in background with |moved to background \()agent_id: ')


def get_written_files(target_files: Sequence[str], completion: ToolCompleted.Data) -> Sequence[str]:
    """Return the edited files that `completion` lists, or `target_files` if it lists none."""
    return [edit.path for edit in completion.file_edits or () if edit.path] or target_files


def decode_raw_text(value: Raw) -> str:
    """Return the string in the undecoded JSON `value`, or "" if it is not a string."""
    with suppress(ValueError, RecursionError):
        text = json.loads(str(value, "utf-8", "replace"))  # msgspec rejects a lone surrogate
        if isinstance(text, str):
            return replace_surrogates(text)
    return ""


def get_tool_output(completion: ToolCompleted.Data) -> str:
    """Return the text that the agent received: the result, or else the error message."""
    if completion.result and (content := decode_raw_text(completion.result.content)):
        return content
    return (completion.error and completion.error.message) or ""


def get_exit_status(completion: ToolCompleted.Data) -> int | None:
    """Return a shell command's exit status, or None if it continues in the background.

    The call succeeds even if the command fails, and the field with the status depends on the Copilot version.
    """
    for source in (completion.shell_execution, completion.tool_telemetry and completion.tool_telemetry.metrics):
        if source and source.exit_code is not None:
            return source.exit_code
    trailer = _get_trailer(completion)
    if match := _TRAILER_EXIT_STATUS.search(trailer):
        return int(match[1])
    return None if trailer.endswith(">") and "shellId" in trailer else 0


def get_background_shell_id(completion: ToolCompleted.Data) -> str | None:
    """Return the id of the shell in which a command continues in the background, or None."""
    shell_ids = _TRAILER_SHELL_ID.findall(_get_trailer(completion))
    return shell_ids[-1] if shell_ids else None


def is_detached(completion: ToolCompleted.Data) -> bool:
    """Return whether a background command was detached, so that Copilot does not wait for its end."""
    return "<command started in detached" in _get_trailer(completion)


def get_failure_reason(completion: ToolCompleted.Data, *, is_shell_tool: bool) -> str | None:
    """Return why a call failed, or None. For a shell tool, a nonzero exit status is a failure too."""
    if not completion.success:
        return truncate_line(completion.error and completion.error.message) or "failed"
    return f"exit status {status}" if is_shell_tool and (status := get_exit_status(completion)) else None


def was_denied(completion: ToolCompleted.Data) -> bool:
    """Return whether the user denied a call."""
    # The error code does not show it: a denial with feedback has the same code as a denial by a rule.
    return completion.error is not None and (completion.error.message or "").startswith("The user rejected")


def is_empty_stash(completion: ToolCompleted.Data) -> bool:
    """Return whether the output says that `git stash` found no changes."""
    return completion.result is not None and b"No local changes to save" in bytes(completion.result.content)


def _get_trailer(completion: ToolCompleted.Data) -> str:
    """Return the end of the result, still JSON-escaped, without its closing quote and final newline."""
    if not completion.result:
        return ""
    return str(memoryview(completion.result.content)[-_MAX_TRAILER_BYTES:-1], "ascii", "ignore").removesuffix(r"\n")


def is_background_notice(data: ToolCompleted.Data) -> bool:
    """Return whether a spawn call returned only because its run is in the background, and so has no answer.

    The run was either started there, or moved there, as happens when the user types while it works.
    """
    return data.result is not None and _BACKGROUND_NOTICE.match(memoryview(data.result.content)) is not None
