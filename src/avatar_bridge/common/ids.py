"""A distinct type for each kind of id, so that the type checker catches a mix-up; and the keys of projects."""

import ntpath
import os
import re
import sys
from pathlib import PurePath
from typing import NewType

AgentId = NewType("AgentId", str)  # a UUID that we assign: one team member, across runs and renames
InstanceId = NewType("InstanceId", str)  # Copilot's `agentId`: one run
CallId = NewType("CallId", str)  # Copilot's `toolCallId`
RequestId = NewType("RequestId", str)  # Copilot's `requestId`: something that waits for the user


def get_project_key(project: PurePath) -> str:
    """Return `project`, a real path, as normalized text that can be stored and compared."""
    key = os.fsencode(normalize_windows_path(os.fspath(project))).decode(errors="backslashreplace")
    # macOS ignores case in paths, but `realpath` keeps the case that was typed.
    return key.lower() if sys.platform == "darwin" else key


def is_windows_path(path: str) -> bool:
    """Return whether `path` is an absolute Windows path. A log that states one may be read on any system."""
    return bool(re.match(r"[A-Za-z]:[\\/]|\\\\", path)) or (sys.platform == "win32" and path.startswith("//"))


def normalize_windows_path(path: str) -> str:
    """Return a Windows `path` with an upper-case drive letter and single backslashes, and any other path unchanged."""
    if not is_windows_path(path):
        return path
    path = ntpath.normpath(path)
    return path[0].upper() + path[1:]


def get_path_comparison_key(path: str) -> str:
    """Return one text for all spellings of a Windows `path`, and any other path unchanged."""
    return normalize_windows_path(path).lower() if is_windows_path(path) else path
