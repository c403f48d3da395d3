"""Handling the paths in events. They may come from another machine or system, so nothing here accesses the disk."""

import posixpath
import re
from functools import lru_cache

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")
_GIT_BASH_DRIVE = re.compile(r"/([A-Za-z])(?=/|\Z)")
_SESSION_DIRECTORY = re.compile(r"[/\\]session-state[/\\][0-9a-f-]{36}[/\\]")


@lru_cache(maxsize=1024)
def normalize_path(path: str, cwd: str | None = None) -> str:
    """Return a comparison key for `path`: the result of `join_path`, in lowercase if it is a Windows path."""
    path = join_path(path, cwd)
    return path.lower() if _WINDOWS_ROOT.match(path) or path[1:] == ":" else path


def join_path(path: str, cwd: str | None) -> str:
    """Return `path` resolved against `cwd`, with forward slashes. Under a Windows `cwd`, `/c/a` becomes `c:/a`."""
    path = path.replace("\\", "/")
    if cwd and not _WINDOWS_ROOT.match(path):
        cwd = cwd.replace("\\", "/")
        drive_match = _WINDOWS_ROOT.match(cwd) and _GIT_BASH_DRIVE.match(path)
        path = f"{drive_match[1]}:/{path[2:]}" if drive_match else posixpath.join(cwd, path)
    return posixpath.normpath(path)


def get_relative_path(path: str, base_directory: str | None) -> str:
    """Return `path` relative to `base_directory`, or unchanged if it is not inside that directory."""
    base = (base_directory or "").rstrip("/\\")
    if not base:
        return path
    prefix = path[: len(base)]
    separator = path[len(base) : len(base) + 1]  # empty if `path` ends there
    if separator in "/\\" and (prefix == base or normalize_path(prefix) == normalize_path(base)):
        return path[len(base) + 1 :] or "."
    return path


def is_session_file(path: str) -> bool:
    """Return whether `path` is in a Copilot session directory, as a session's plan is."""
    return bool(_SESSION_DIRECTORY.search(path))


def anonymize_path(path: str, repository_root: str | None) -> str:
    """Return `path` relative to `repository_root` or through its parent, or else only the file name."""
    relative_path = get_relative_path(path, repository_root).replace("\\", "/")
    if not relative_path.startswith("/") and not _WINDOWS_ROOT.match(relative_path):
        return relative_path
    if repository_root:
        sibling_path = get_relative_path(relative_path, posixpath.dirname(join_path(repository_root, None)))
        if sibling_path != relative_path:
            return f"../{sibling_path}"
    return f"…/{posixpath.basename(relative_path)}"
