"""Finding the git work tree that contains a directory."""

import os
from pathlib import Path

from avatar_bridge.common.errors import FileError


def require_project_directory(directory: Path) -> None:
    """Raise FileError unless `directory` is an existing directory."""
    if not os.path.isdir(directory):
        raise FileError(directory, "no such project directory")


def find_repository_root(start: Path) -> Path | None:
    """Return the nearest directory at or above `start` that contains `.git`, or None."""
    return next((directory for directory in (start, *start.parents) if os.path.lexists(directory / ".git")), None)


def find_work_tree(directory: Path) -> Path:
    """Return the real path of the repository root above `directory`, or of `directory` outside a repository."""
    real_path = Path(os.path.realpath(directory))
    return find_repository_root(real_path) or real_path
