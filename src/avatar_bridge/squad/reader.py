"""Reading a team's files into a roster."""

import logging
import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, cast

from avatar_bridge.common.ids import AgentId
from avatar_bridge.common.work_trees import require_project_directory
from avatar_bridge.squad.casting import Casting, get_latest_cast, parse_casting
from avatar_bridge.squad.charters import Charter, parse_charter
from avatar_bridge.squad.files import MAX_FILE_BYTES, FileContent, TeamFileError, read_content
from avatar_bridge.squad.locate import (
    CONFIG_FILE,
    TEAM_DIRECTORY_NAMES,
    TEAM_FILE,
    TeamLocation,
    find_personal_directory,
    locate_team,
)
from avatar_bridge.squad.members import AGENTS_DIRECTORY, ALUMNI_DIRECTORY, CHARTER_FILE, get_charter_path, join_members
from avatar_bridge.squad.roster import DEFAULT_COORDINATOR, Member, Roster
from avatar_bridge.squad.team_file import MAX_TEAM_FILE_BYTES, TeamFile, parse_team_file
from avatar_bridge.squad.unlisted import build_personal_agents, find_charter_agents, select_unlisted

logger = logging.getLogger(__name__)

_ENCODING_PROBLEM = "is not UTF-8, so some letters are lost; save it as UTF-8"


class Team(NamedTuple):
    """A project's roster, with where it was read from and the problems that occurred."""

    roster: Roster
    project: Path
    directory: Path | None = None  # the team directory, such as `.squad`
    files: tuple[Path, ...] = ()  # the files that were read
    problems: tuple[str, ...] = ()  # warnings for the user
    is_complete: bool = True  # false if members were taken from a file that seems partially written
    watched_paths: frozenset[Path] = frozenset()  # every path whose change could alter the roster
    unlisted: tuple[Member, ...] = ()  # the candidates for `Roster.unlisted`: charters without a row, personal agents

    def build_naming_roster(self) -> Roster:
        """Return `roster` with those of the `unlisted` agents that conflict with no member."""
        return self.roster.replace_unlisted(select_unlisted(self.roster, self.unlisted))

    def has_member(self, agent_id: AgentId) -> bool:
        """Return whether `agent_id` belongs to an active member."""
        return any(member.agent_id == agent_id for member in self.roster.active_members)


class TeamReader:
    """Reads a team repeatedly. While a file is invalid or partially written, its last valid content is used."""

    def __init__(self) -> None:
        self._last_valid_results: dict[Path, Any] = {}
        self._last_location: TeamLocation | None = None
        # The results of the current read, as described in `Team`.
        self._files: list[Path] = []
        self._problems: list[str] = []
        self._watched_paths: set[Path] = set()
        self._is_complete = True

    def read_team(self, start: Path) -> Team:
        """Return the team of the project that contains `start`. An invalid file only adds to `problems`."""
        location = locate_team(start)
        self._files = []
        self._is_complete = True
        self._problems = [location.problem] if location.problem else []
        if location.has_invalid_config and self._last_location and self._last_location.project == location.project:
            location = self._last_location
        self._last_location = location
        self._watched_paths = {
            path
            for directory in location.searched_directories
            for path in (directory, *(directory / name for name in (*TEAM_DIRECTORY_NAMES, TEAM_FILE, CONFIG_FILE)))
        }
        directory = location.team_directory
        roster = self.read_directory(directory) if directory else Roster()
        roster.project = location.project
        # Only Squad's coordinator spawns personal agents, and a member missing from a partial file may own the name.
        has_complete_team = roster.coordinator is not None and self._is_complete
        personal_agents = self._read_personal_agents(start) if has_complete_team else []
        return Team(
            roster,
            location.project,
            directory=directory,
            files=tuple(self._files),
            problems=tuple(self._problems),
            is_complete=self._is_complete,
            watched_paths=frozenset(self._watched_paths),
            unlisted=(*roster.unlisted, *personal_agents),
        )

    def read_directory(self, directory: Path) -> Roster:
        """Return the roster in the team directory `directory`. It is empty if there is no readable `team.md`."""
        team_file = self._read_file(directory / TEAM_FILE, parse_team_file, MAX_TEAM_FILE_BYTES)
        if team_file is None:
            return Roster()
        registry = self._read_file(directory / "casting/registry.json", parse_casting) or Casting()
        history = self._read_file(directory / "casting/history.json", parse_casting) or Casting()
        latest_cast = get_latest_cast([*registry.snapshots, *history.snapshots])
        charters = self._read_charters(directory, team_file)
        members = join_members(team_file.rows, charters, registry.entries, latest_cast)
        roster = Roster(
            members, team_name=team_file.team_name, coordinator=team_file.coordinator or DEFAULT_COORDINATOR
        )
        charter_agents = find_charter_agents(charters, team_file.rows) if self._is_complete else []
        return roster.replace_unlisted(select_unlisted(roster, charter_agents))

    def _read_personal_agents(self, start: Path) -> list[Member]:
        if not (directory := find_personal_directory(start)):
            return []
        charters = {
            name: self._read_file(directory / AGENTS_DIRECTORY / name / CHARTER_FILE, parse_charter)
            for name in self._list_subdirectories(directory / AGENTS_DIRECTORY)
        }
        return build_personal_agents(charters)

    def _read_charters(self, directory: Path, team_file: TeamFile) -> dict[PurePosixPath, Charter]:
        paths = [
            parent / name / CHARTER_FILE
            for parent in (AGENTS_DIRECTORY, ALUMNI_DIRECTORY)
            for name in self._list_subdirectories(directory / parent)
        ]
        paths += filter(None, map(get_charter_path, team_file.rows))
        charters = {}
        for path in dict.fromkeys(paths):
            if self._is_inside(directory / path, directory):
                charters[path] = self._read_file(directory / path, parse_charter) or Charter()
            else:
                self._problems.append(f"{directory / path} is a link that leads outside the team directory; not read")
        return charters

    # `revisions.py` overrides the next three methods to read from git.

    def _is_inside(self, path: Path, directory: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))

    def _read_content(self, path: Path, max_bytes: int) -> FileContent | None:
        return read_content(path, max_bytes)

    def _list_subdirectories(self, directory: Path) -> list[str]:
        self._watched_paths |= {directory, directory / "*"}
        try:
            return sorted(entry.name for entry in os.scandir(directory) if entry.is_dir() and entry.name[0] not in "._")
        except OSError:
            return []

    def _read_file[T](self, path: Path, parse: Callable[[str], T], max_bytes: int = MAX_FILE_BYTES) -> T | None:
        """Return the result of `parse` for the text of `path`, or None if the file is missing.

        On an error, record the problem, and return the last valid result or else the partial one.
        """
        self._watched_paths |= {path, path.parent}
        content = None
        try:
            if (content := self._read_content(path, max_bytes)) is None:
                self._last_valid_results.pop(path, None)
                return None
            self._files.append(path)
            self._last_valid_results[path] = result = parse(content.text)
            # An undecodable byte matters only if substituting a letter for it changes the result.
            has_lost_letters = content.is_lossy and parse(content.text.replace("\ufffd", "x")) != result
        except TeamFileError as error:
            problem = f"{path} {error}" + (f", and {_ENCODING_PROBLEM}" if content and content.is_lossy else "")
            if path in self._last_valid_results:
                self._problems.append(f"{problem}; keeping its last valid content")
                return cast(T, self._last_valid_results[path])
            self._problems.append(problem)
            self._is_complete = self._is_complete and error.partial_result is None
            return cast(T | None, error.partial_result)
        if has_lost_letters:
            self._problems.append(f"{path} {_ENCODING_PROBLEM}")
            self._is_complete = self._is_complete and path.name != TEAM_FILE
        return result


def read_team(project: Path) -> Team:
    """Read the team of `project` once, and log each problem. Raises FileError if `project` is not a directory."""
    require_project_directory(project)
    team = TeamReader().read_team(project)
    for problem in team.problems:
        logger.warning("%s", problem)
    return team


def load_roster(project: str | os.PathLike[str] = ".") -> Roster:
    """Return the roster of the project that contains the directory `project`. It is empty without a Squad team.

    Raises BridgeError if `project` is not a directory.
    """
    return read_team(Path(project)).build_naming_roster()
