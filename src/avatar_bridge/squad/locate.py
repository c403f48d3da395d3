"""Finding a project's team directory, by the same rules as Squad."""

import os
import re
import sys
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from avatar_bridge.common.work_trees import find_repository_root
from avatar_bridge.squad.files import TeamFileError, parse_json, read_text

TEAM_DIRECTORY_NAMES = (".squad", ".ai-team")
TEAM_FILE = "team.md"
CONFIG_FILE = "config.json"


class TeamLocation(NamedTuple):
    """The result of searching for a team. `team_directory` is None if there is no team."""

    team_directory: Path | None
    project: Path  # the same for all worktrees and subdirectories of a project
    searched_directories: tuple[Path, ...]  # a change in any of these could change the result
    problem: str | None = None
    has_invalid_config: bool = False  # `config.json` is unreadable, so an earlier result is more reliable


class _TeamLink(NamedTuple):
    """A setting in `config.json` that points to a team directory elsewhere."""

    setting_name: str
    target_description: str
    candidate_directories: tuple[Path, ...] = ()  # empty if the link is unsafe to follow


def locate_team(start: Path) -> TeamLocation:
    """Search for a team directory from `start` up to its repository root, and follow the links in its `config.json`."""
    start = Path(os.path.realpath(start))
    repository_root = find_repository_root(start)
    ancestors = _list_searchable_ancestors(start, repository_root)
    main_checkout = _find_main_checkout(repository_root) if repository_root else None
    # A linked worktree without a team of its own uses the team at the same path in the main checkout.
    main_checkout_paths = {}
    if repository_root and main_checkout:
        main_checkout_paths = {path: main_checkout / path.relative_to(repository_root) for path in ancestors}
    searched_directories: list[Path] = []
    for directory in dict.fromkeys([*ancestors, *main_checkout_paths.values()]):
        searched_directories += [directory, *(directory / name for name in TEAM_DIRECTORY_NAMES)]
        if local_directory := _find_team_directory_in(directory):
            project = main_checkout_paths.get(directory, directory)
            return _follow_links(local_directory, project, tuple(searched_directories))
    if repository_root is None:
        # Outside a repository, the parent directories do not belong to the project, so they are not watched.
        return TeamLocation(None, start, (start, *(start / name for name in TEAM_DIRECTORY_NAMES)))
    return TeamLocation(None, main_checkout or repository_root, tuple(searched_directories))


def _list_searchable_ancestors(start: Path, repository_root: Path | None) -> list[Path]:
    """Return `start` and the parents that may contain its team, nearest first."""
    if repository_root:
        return [path for path in (start, *start.parents) if path.is_relative_to(repository_root)]
    # `~/.squad` holds Squad's presets, and is not the team of every directory below it.
    home = Path(os.path.realpath(os.path.expanduser("~")))
    return [start, *(parent for parent in start.parents if parent != home)]


def _follow_links(local_directory: Path, project: Path, searched_directories: tuple[Path, ...]) -> TeamLocation:
    """Return the location of the first linked directory that has a `team.md`, or else of `local_directory`."""
    config_path = local_directory / CONFIG_FILE
    try:
        links = _read_links(local_directory)
    except TeamFileError as error:
        return TeamLocation(
            local_directory, project, searched_directories, f"{config_path} {error}", has_invalid_config=True
        )
    linked_directories = [*link.candidate_directories for link in links]
    searched_directories = (*searched_directories, *linked_directories)
    for directory in (*linked_directories, local_directory):
        if os.path.isfile(directory / TEAM_FILE):
            return TeamLocation(directory, project, searched_directories)
    broken_links = [_describe_broken_link(link) for link in links if local_directory not in link.candidate_directories]
    problem = f"{config_path}: {'; '.join(broken_links)}" if broken_links else None
    return TeamLocation(local_directory, project, searched_directories, problem)


def _describe_broken_link(link: _TeamLink) -> str:
    reason = f"has no {TEAM_FILE}" if link.candidate_directories else "is not followed"
    return f"{link.setting_name} leads to {link.target_description}, which {reason}"


def _find_team_directory_in(parent: Path) -> Path | None:
    """Return the team directory directly in `parent`, or None. One that has a `team.md` is preferred."""
    directories = [parent / name for name in TEAM_DIRECTORY_NAMES if os.path.isdir(parent / name)]
    for directory in directories:
        if os.path.isfile(directory / TEAM_FILE):
            return directory
    return directories[0] if directories else None


def _find_main_checkout(repository_root: Path) -> Path | None:
    """Return the main checkout if `repository_root` is a linked worktree, else None."""
    try:
        git_directory = repository_root / (read_text(repository_root / ".git") or "").removeprefix("gitdir:").strip()
        relative_path = read_text(git_directory / "commondir") if git_directory != repository_root else None
        if not relative_path:
            return None
        common_directory = Path(os.path.realpath(git_directory / relative_path.strip()))
    except TeamFileError, ValueError:
        return None
    return common_directory.parent if common_directory.name == ".git" else common_directory


def _read_links(local_directory: Path) -> list[_TeamLink]:
    """Return the links in the `config.json` of `local_directory`, in order of precedence. Raises TeamFileError."""
    config = parse_json(read_text(local_directory / CONFIG_FILE) or "{}")
    if not isinstance(config, dict):
        return []
    links = []
    if config.get("stateLocation") == "external":
        links.append(_build_external_state_link(local_directory, config.get("projectKey")))
    if isinstance(team_root := config.get("teamRoot"), str):
        links.append(_build_team_root_link(local_directory, team_root))
    return links


def _build_external_state_link(local_directory: Path, project_key: object) -> _TeamLink:
    key = project_key if isinstance(project_key, str) and project_key else local_directory.parent.name.lower()
    key = re.sub(r"[^a-zA-Z0-9._-]", "-", key).strip("-.")
    directory = _get_config_home() / "squad" / "projects" / key
    is_safe = key and ".." not in key
    return _TeamLink("stateLocation", str(directory), (directory,) if is_safe else ())


def _build_team_root_link(local_directory: Path, team_root: str) -> _TeamLink:
    posix_path = team_root.replace("\\", "/")
    # Any access to a network path would send a Windows user's credentials to its host.
    if "\0" in team_root or posix_path.startswith("//"):
        return _TeamLink("teamRoot", team_root)
    target = Path(os.path.normpath(local_directory.parent / os.path.expanduser(posix_path)))
    is_absolute = str(target) == team_root or PureWindowsPath(team_root).drive
    description = team_root if is_absolute else f"{team_root} ({target})"
    return _TeamLink("teamRoot", description, (*(target / name for name in TEAM_DIRECTORY_NAMES), target))


def find_personal_directory(start: Path) -> Path | None:
    """Return the path of the user's personal squad, or None if `SQUAD_NO_PERSONAL` disables it.

    A relative `SQUAD_PERSONAL_DIR` is resolved against `start`, the session's working directory.
    """
    if os.environ.get("SQUAD_NO_PERSONAL"):
        return None
    override = os.environ.get("SQUAD_PERSONAL_DIR")
    return start / override if override else _get_config_home() / "squad" / "personal-squad"


def _get_config_home() -> Path:
    """Return the configuration directory that Squad uses, which differs slightly from that of platformdirs."""
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData" / "Roaming")
    elif sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    else:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
