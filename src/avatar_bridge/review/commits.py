"""A run's commits and work trees, inferred from its tool calls."""

import posixpath
import re
from itertools import pairwise
from pathlib import Path

from avatar_bridge.common.text import truncate_line
from avatar_bridge.common.work_trees import find_repository_root
from avatar_bridge.copilot.paths import join_path, normalize_path
from avatar_bridge.schema.review import CommitView
from avatar_bridge.shell.commands import UNKNOWN_DIRECTORY, join_directory
from avatar_bridge.shell.git import GitCommand, parse_git_commands

# `git commit` prints "[branch hash] subject", and then statistics.
_COMMIT_SUMMARY_LINE = re.compile(r"^\[([^\]\n]{1,300}?) (?:\(root-commit\) )?([0-9a-f]{7,64})\] (.*)", re.MULTILINE)
_COMMIT_STATISTICS_LINE = re.compile(r"^ ?(?:[0-9]{1,9} files? changed|(?:create|delete) mode )", re.MULTILINE)
_ONELINE_LOG_LINE = re.compile(r"^([0-9a-f]{7,64}) (.*)", re.MULTILINE)
_QUIET_OPTION = re.compile(r"-[a-z]{0,5}q[a-z]{0,5}|--quiet")
_MESSAGE_OPTION = re.compile(r"-[a-z]{0,5}m|--message")


class GitActivityTracker:
    """Collects the commits and work trees of one run, in a session with the given `cwd` and `git_root`."""

    def __init__(self, cwd: str | None, git_root: str | None) -> None:
        self.commits: list[CommitView] = []
        self._cwd = cwd
        self._repository_root = git_root or cwd
        self._last_commit_by_directory: dict[str, CommitView] = {}
        self._assigned_work_tree: str | None = None
        # Both are ordered sets.
        self._known_work_trees: dict[str, None] = {}
        self._changed_directories: dict[str, None] = {}  # where the run edited or committed

    def record_assigned_work_tree(self, work_tree: str) -> None:
        """Record that the run's prompt assigns it `work_tree`."""
        self._assigned_work_tree = join_path(work_tree, self._cwd)
        self._known_work_trees[self._assigned_work_tree] = None

    def record_edit(self, path: str) -> None:
        """Record that the run edited the file at `path`."""
        self._changed_directories[posixpath.dirname(join_path(path, self._cwd))] = None

    def record_command(self, command_line: str, output: str, exit_status: int | None) -> None:
        """Record the commits and work trees that `command_line` created. `exit_status` is None while it runs."""
        printed_commits = [
            CommitView(hash=commit_hash, branch=branch, subject=truncate_line(subject))
            for branch, commit_hash, subject in _COMMIT_SUMMARY_LINE.findall(output)
        ]
        # `| tail` drops the line with the hash, and keeps the statistics.
        has_only_statistics = not printed_commits and bool(_COMMIT_STATISTICS_LINE.search(output))
        for command in parse_git_commands(command_line):
            arguments = command.arguments
            has_run = command.is_certain and exit_status == 0
            new_commits: list[CommitView] = []
            if command.subcommand == "worktree" and arguments[:1] == ["add"] and has_run:
                if work_tree := _get_added_work_tree(command):
                    self._known_work_trees[join_path(work_tree, self._cwd)] = None
            elif command.subcommand == "commit" and "--dry-run" not in arguments:
                is_quiet = any(_QUIET_OPTION.fullmatch(argument) for argument in arguments)
                if not (has_only_statistics or is_quiet):
                    new_commits = [printed_commits.pop(0)] if printed_commits else []
                elif has_run and (command.has_succeeded or has_only_statistics):
                    new_commits = [CommitView(hash=None, branch=None, subject=_get_commit_subject(arguments))]
                elif has_run and (commit := _find_commit_in_log(_get_commit_subject(arguments), output)):
                    new_commits = [commit]
            elif command.subcommand in ("cherry-pick", "revert"):
                new_commits = printed_commits
                printed_commits = []
            for commit in new_commits:
                self._add_commit(commit, command.directory, is_amend="--amend" in arguments)

    def get_work_trees(self) -> list[str]:
        """Return the work trees in which the run edited or committed; else its assigned one; else the session's."""
        work_trees = filter(None, map(self._find_work_tree, self._changed_directories))
        by_normalized_path = {normalize_path(work_tree): work_tree for work_tree in work_trees}
        default = self._assigned_work_tree or self._repository_root
        return list(by_normalized_path.values()) or ([default] if default else [])

    def _add_commit(self, commit: CommitView, directory: str | None, *, is_amend: bool) -> None:
        full_path = join_path(directory or ".", self._cwd)
        if is_amend and (amended := self._last_commit_by_directory.get(full_path)):
            self.commits = [other for other in self.commits if other is not amended]
        self.commits.append(commit)
        self._last_commit_by_directory[full_path] = commit
        if directory != UNKNOWN_DIRECTORY:
            self._changed_directories[full_path] = None

    def _find_work_tree(self, directory: str) -> str | None:
        """Return the innermost work tree that contains `directory`, or None."""
        candidates = list(self._known_work_trees)
        if self._repository_root:
            candidates.append(self._repository_root)
        # Any access to a network path would send a Windows user's credentials to its host.
        is_local = Path(directory).is_absolute() and not directory.startswith("//")
        if is_local and (repository_root := find_repository_root(Path(directory))):
            candidates.append(repository_root.as_posix())
        normalized = normalize_path(directory) + "/"
        ancestors = (path for path in candidates if normalized.startswith(normalize_path(path).rstrip("/") + "/"))
        return max(ancestors, key=len, default=None)


def _get_added_work_tree(command: GitCommand) -> str | None:
    """Return the path that a `git worktree add` command creates, or None if it is unknown."""
    for previous, word in pairwise(command.arguments):
        if previous not in ("-b", "-B", "--reason") and not word.startswith("-"):
            work_tree = join_directory(command.directory, word)
            return work_tree if word and work_tree != UNKNOWN_DIRECTORY else None
    return None


def _find_commit_in_log(subject: str | None, output: str) -> CommitView | None:
    """Return the commit with `subject` in `output`. After `git commit -q; git log --oneline`, it is the only proof."""
    for commit_hash, logged_subject in _ONELINE_LOG_LINE.findall(output):
        if truncate_line(logged_subject) == subject:
            return CommitView(hash=commit_hash, branch=None, subject=subject)
    return None


def _get_commit_subject(arguments: list[str]) -> str | None:
    """Return the first line of the message in the `arguments` of `git commit`, or None if it is not literal."""
    separate_values = (word for previous, word in pairwise(arguments) if _MESSAGE_OPTION.fullmatch(previous))
    inline_values = (word.partition("=")[2] for word in arguments if word.startswith("--message="))
    message = next(separate_values, None) or next(inline_values, "")
    return None if "$(" in message else truncate_line(message.partition("\n")[0])
