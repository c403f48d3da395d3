"""Detecting the git commands that certainly stash or discard the uncommitted changes of a whole work tree.

A false positive is worse than a miss, so a command with an option that is not listed here is ignored.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from avatar_bridge.shell.commands import UNKNOWN_DIRECTORY, get_program_name, join_directory, parse_commands

TreeEffect = Literal["discard", "stash", "unstash", "commit"]
_Scope = Literal["work tree", "directory"]

_FORCE_OPTIONS = {"-f", "--force", "--discard-changes"}
_QUIET_OPTIONS = {"-q", "--quiet"}
_NEW_BRANCH_OPTIONS = {"-b", "-B", "-c", "-C", "--create", "--force-create"}
_UNTRACKED_OPTIONS = {"-u", "--include-untracked", "-a", "--all"}
_SWITCH_OPTIONS = {
    *_FORCE_OPTIONS,
    *_NEW_BRANCH_OPTIONS,
    *("-d", "--detach", "-t", "--track", "--no-track", "--recurse-submodules"),
}
_KNOWN_OPTIONS_BY_SUBCOMMAND = frozendict(
    checkout=_SWITCH_OPTIONS,
    clean={"-f", "--force", "-d", "-x"},
    reset={"--hard", "--recurse-submodules"},
    restore={"-s", "--source", "-S", "--staged", "-W", "--worktree", "--recurse-submodules"},
    stash={*_UNTRACKED_OPTIONS, "-m", "--message", "-k", "--keep-index", "--no-keep-index"},
    switch=_SWITCH_OPTIONS,
)
_VALUE_OPTIONS = {*_NEW_BRANCH_OPTIONS, "-m", "--message", "-s", "--source"}
_NEUTRAL_GLOBAL_OPTIONS = {"-P", "--no-pager", "--no-optional-locks"}  # any other may select another work tree
_REPOSITORY_ROOT_PATHSPECS = {":/", ":/.", ":/*", ":(top)"}
_CURRENT_DIRECTORY_PATHSPECS = {".", "./", ".\\", "*", "./*"}
_MAGIC_PATHSPEC_PREFIXES = (":!", ":^", ":/!", ":/^", ":(")  # these may exclude files
_COMMON_REVISIONS = {"-", "@", "main", "master", "develop", "dev", "trunk"}


class GitCommand(NamedTuple):
    """A call of git, without the options that precede its subcommand."""

    subcommand: str  # empty if there is none
    arguments: list[str]
    directory: str | None  # as `Command.directory`, with `git -C` applied
    is_certain: bool  # as in `Command`
    has_succeeded: bool


class TreeChange(NamedTuple):
    """What one git command does to the uncommitted changes in a work tree."""

    effect: TreeEffect
    command: str  # for display; it starts with `git`
    directory: str | None  # as written; None if the command line states none
    is_whole_tree: bool  # if False, it affects only `directory`, which may or may not be the repository root


class _Arguments(NamedTuple):
    options: set[str]
    operands: list[str]
    pathspecs: list[str] | None  # the words after `--`; None if there is no `--`


def parse_git_commands(command_line: str) -> Iterator[GitCommand]:
    """Yield the git commands in `command_line`, in order."""
    for command in parse_commands(command_line):
        if get_program_name(command.words[0]) != "git":
            continue
        directory, subcommand = command.directory, ""
        words = iter(command.words[1:])
        for word in words:
            if word == "-C":
                directory = join_directory(directory, next(words, ""))
            elif word == "-c":
                next(words, None)
            elif not word.startswith("-"):
                subcommand = word
                break
            elif word not in _NEUTRAL_GLOBAL_OPTIONS:
                directory = UNKNOWN_DIRECTORY
        yield GitCommand(subcommand, list(words), directory, command.is_certain, command.has_succeeded)


def find_tree_changes(command_line: str) -> Iterator[TreeChange]:
    """Yield the changes of `command_line` in order, assuming that it exited with 0.

    A stash or a discard is yielded only if it certainly ran; an unstash or a commit also if it may have run.
    """
    if "git" not in command_line.lower():
        return
    overrides_work_tree = "GIT_DIR" in command_line or "GIT_WORK_TREE" in command_line
    stash_has_untracked: dict[str | None, bool] = {}  # for each directory that this command line has stashed
    for subcommand, words, directory, is_certain, _ in parse_git_commands(command_line):
        display_text = " ".join(["git", subcommand, *(f'"{word}"' if " " in word else word for word in words)])
        is_directory_known = directory != UNKNOWN_DIRECTORY
        if subcommand == "stash" and words[:1] in (["pop"], ["apply"], ["branch"]):
            stash_has_untracked.pop(directory, None)
            yield TreeChange("unstash", display_text, directory if is_directory_known else None, is_whole_tree=True)
        elif subcommand == "commit":
            yield TreeChange("commit", display_text, None, is_whole_tree=True)
        elif is_certain and is_directory_known and not overrides_work_tree:
            arguments = _parse_arguments(words)
            if not (scope := _get_scope(subcommand, arguments)):
                continue
            is_whole_tree = scope == "work tree"
            if subcommand == "stash":
                stash_has_untracked[directory] = bool(arguments.options & _UNTRACKED_OPTIONS)
                yield TreeChange("stash", display_text, directory, is_whole_tree)
            # After a stash, only `clean` can lose anything: the untracked files that the stash has left.
            elif directory not in stash_has_untracked or (subcommand == "clean" and not stash_has_untracked[directory]):
                yield TreeChange("discard", display_text, directory, is_whole_tree)


def _parse_arguments(words: list[str]) -> _Arguments:
    """Split a subcommand's `words`. Combined short options are separated, and the values of options are dropped."""
    options: set[str] = set()
    operands: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            return _Arguments(options, operands, list(remaining))
        if word == "-" or not word.startswith("-"):
            operands.append(word)
        elif word.startswith("--"):
            options.add(word.partition("=")[0])
            if word in _VALUE_OPTIONS:
                next(remaining, None)
        else:
            for index, letter in enumerate(word[1:], 1):
                options.add(f"-{letter}")
                if f"-{letter}" in _VALUE_OPTIONS:  # its value is the rest of this word, or else the next word
                    if index == len(word) - 1:
                        next(remaining, None)
                    break
    return _Arguments(options, operands, None)


def _get_scope(subcommand: str, arguments: _Arguments) -> _Scope | None:
    """Return where a command removes all uncommitted changes, or None if it may remove only some, or none."""
    options, operands, pathspecs = arguments
    options = options - _QUIET_OPTIONS
    known_options = _KNOWN_OPTIONS_BY_SUBCOMMAND.get(subcommand)
    if known_options is None or not options <= known_options:
        return None
    is_forced = bool(options & _FORCE_OPTIONS)
    paths = [*operands, *(pathspecs or [])]
    match subcommand:
        case "reset":
            return "work tree" if "--hard" in options and not pathspecs else None
        case "switch":
            # Without a start point, git creates the new branch and does not touch the files.
            return "work tree" if is_forced and (operands or not options & _NEW_BRANCH_OPTIONS) else None
        case "stash":
            if operands[:1] == ["save"] or paths in ([], ["push"]):
                return "work tree"
            return _get_pathspec_scope(paths) if operands[:1] in ([], ["push"]) else None
        case "clean":
            return _get_pathspec_scope(paths or ["."]) if is_forced else None
        case "restore":
            is_index_only = options & {"-S", "--staged"} and not options & {"-W", "--worktree"}
            return None if is_index_only else _get_pathspec_scope(paths)
        case "checkout" if is_forced and not pathspecs and len(operands) <= 1:
            # A single operand may be a file as well as a revision.
            if pathspecs == [] or options - _FORCE_OPTIONS or all(map(_is_revision, operands)):
                return "work tree"
    return _get_pathspec_scope(paths)


def _get_pathspec_scope(pathspecs: list[str]) -> _Scope | None:
    if any(path.startswith(_MAGIC_PATHSPEC_PREFIXES) and path not in _REPOSITORY_ROOT_PATHSPECS for path in pathspecs):
        return None
    if _REPOSITORY_ROOT_PATHSPECS.intersection(pathspecs):
        return "work tree"
    return "directory" if _CURRENT_DIRECTORY_PATHSPECS.intersection(pathspecs) else None


def _is_revision(word: str) -> bool:
    name = word.partition("~")[0].partition("^")[0]
    is_hash = len(name) >= 7 and not name.strip("0123456789abcdef")
    return is_hash or name in _COMMON_REVISIONS or name.endswith("HEAD") or name.startswith(("origin/", "upstream/"))
