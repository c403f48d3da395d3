"""Reading a team from the git revisions that a session ran on."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, override

from avatar_bridge.common.git import GitObject, ObjectReader, Revision
from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.squad.files import MAX_FILE_BYTES, FileContent, decode_content
from avatar_bridge.squad.locate import TEAM_DIRECTORY_NAMES, TEAM_FILE
from avatar_bridge.squad.members import AGENTS_DIRECTORY
from avatar_bridge.squad.reader import Team, TeamReader
from avatar_bridge.squad.roster import Roster

_MAX_GIT_PROCESSES = 16


class RevisionTeam(NamedTuple):
    """The team at one git revision."""

    roster: Roster
    is_complete: bool  # false if a file seems partially written
    is_branch_tip: bool = False  # read from the branch instead of the commit, so it may be newer than the session


class RevisionReader:
    """Reads teams from git and caches them. Use it from one thread at a time, and only while no branch moves."""

    def __init__(self) -> None:
        self._get_repository = lru_cache(_MAX_GIT_PROCESSES)(_Repository)
        self._get_search_paths = cache(_list_search_paths)

    def read_teams(self, team: Team, directory: Path, revisions: Sequence[Revision]) -> list[RevisionTeam]:
        """Return the distinct teams at the commits of `revisions`, followed by those at their branches' tips.

        `team` is the checkout's team for `directory`. A revision that git cannot read, or that has no team, is omitted.
        """
        repository_root, search_paths = self._get_search_paths(directory, team.project, team.directory)
        repository = self._get_repository(repository_root)
        teams: dict[Roster, RevisionTeam] = {}
        with repository.object_reader.limit_duration():
            for revision in revisions:
                commit = revision.get_commit_id()
                if commit and (revision_team := repository.read_team(commit, search_paths)):
                    teams.setdefault(revision_team.roster, revision_team)
            for revision in revisions:
                tip_teams = (repository.read_team(ref, search_paths) for ref in revision.get_branch_refs())
                if revision_team := next(filter(None, tip_teams), None):
                    teams.setdefault(revision_team.roster, revision_team._replace(is_branch_tip=True))
        return list(teams.values())


def _list_search_paths(directory: Path, project: Path, team_directory: Path | None) -> tuple[Path, tuple[str, ...]]:
    """Return the repository root of `directory`, and the relative paths where its team may be, nearest first."""
    start = Path(os.path.realpath(directory))
    repository_root = find_work_tree(directory)
    parents = [parent for parent in (start, *start.parents) if parent.is_relative_to(repository_root)]
    if team_directory and team_directory.parent not in (project, *parents):
        return repository_root, ()  # `config.json` links to a team that this repository does not contain
    return repository_root, tuple(
        (parent.relative_to(repository_root) / name).as_posix() for parent in parents for name in TEAM_DIRECTORY_NAMES
    )


class _Repository:
    """The cache of the teams that were read from one repository."""

    def __init__(self, repository_root: Path) -> None:
        self.object_reader = ObjectReader(repository_root)
        self._teams_by_revision: dict[tuple[str, tuple[str, ...]], RevisionTeam | None] = {}
        self._teams_by_tree: dict[str, RevisionTeam | None] = {}
        self._teams_by_files: dict[tuple[object, ...], RevisionTeam] = {}

    def read_team(self, revision_name: str, search_paths: tuple[str, ...]) -> RevisionTeam | None:
        """Return the team in the first of `search_paths` that has one at `revision_name`, or None."""
        if (key := (revision_name, search_paths)) not in self._teams_by_revision:
            trees = (self._read_tree(f"{revision_name}:{path}") for path in search_paths)
            teams = (self._read_team_tree(tree) for tree in trees if tree)
            self._teams_by_revision[key] = next(filter(None, teams), None)
        return self._teams_by_revision[key]

    def _read_tree(self, name: str) -> GitObject | None:
        return self.object_reader.read_object(name, max_bytes=MAX_FILE_BYTES)

    def _read_team_tree(self, tree: GitObject) -> RevisionTeam | None:
        if tree.object_id not in self._teams_by_tree and TEAM_FILE in (entries := tree.list_entries()):
            # Members commit their notes in almost every session, so the tree id alone would seldom be a cache hit.
            agents_tree = self._read_tree(f"{tree.object_id}:{AGENTS_DIRECTORY}")
            key = entries[TEAM_FILE], entries.get("casting"), *(agents_tree.list_entries() if agents_tree else ())
            if key not in self._teams_by_files:
                self._teams_by_files[key] = _GitTreeTeamReader(self.object_reader, tree.object_id).read_revision_team()
            self._teams_by_tree[tree.object_id] = self._teams_by_files[key]
        return self._teams_by_tree.get(tree.object_id)


class _GitTreeTeamReader(TeamReader):
    """A `TeamReader` whose paths are relative to the git tree of a team directory."""

    def __init__(self, object_reader: ObjectReader, tree_id: str) -> None:
        super().__init__()
        self._object_reader = object_reader
        self._tree_id = tree_id

    def read_revision_team(self) -> RevisionTeam:
        return RevisionTeam(self.read_directory(Path()), self._is_complete)

    def _read_object(self, path: Path, max_bytes: int = MAX_FILE_BYTES) -> GitObject | None:
        return self._object_reader.read_object(f"{self._tree_id}:{path.as_posix()}", max_bytes=max_bytes)

    @override
    def _is_inside(self, path: Path, directory: Path) -> bool:
        return True  # git does not follow symbolic links

    @override
    def _read_content(self, path: Path, max_bytes: int) -> FileContent | None:
        if not (blob := self._read_object(path, max_bytes)) or blob.object_type != "blob":
            return None
        return decode_content(blob.content)

    @override
    def _list_subdirectories(self, directory: Path) -> list[str]:
        tree = self._read_object(directory)
        entries = tree.list_entries() if tree else {}
        return sorted(name for name, entry in entries.items() if entry.is_directory and name[:1] not in "._")
