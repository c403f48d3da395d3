"""Read-only, offline git queries. Each gives an empty result if git, the repository or the commit is missing."""

import os
import re
import shutil
import subprocess
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

from avatar_bridge.common.subprocesses import CREATE_NO_WINDOW

_TIMEOUT_SECONDS = 20
# Without these variables, a partial clone fetches missing objects from the network.
_OFFLINE_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
_OBJECT_ID = re.compile(r"[0-9a-f]{7,64}")
_OBJECT_HEADER = re.compile(r"(?P<id>[0-9a-f]{40,64}) (?P<type>blob|tree|commit|tag) (?P<size>[0-9]+)\n")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_REVISION_SYNTAX = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")  # git allows none of it in a branch name


class Revision(NamedTuple):
    """A checkout's state, as an event reports it. Both fields are untrusted text."""

    branch: str | None
    head_commit: str | None

    def get_commit_id(self) -> str | None:
        """Return `head_commit` if it is a hexadecimal object id, else None."""
        return self.head_commit if _OBJECT_ID.fullmatch(self.head_commit or "") else None

    def get_branch_refs(self) -> list[str]:
        """Return the local and the remote-tracking ref of `branch`, or no ref if it is not a plain branch name."""
        if not self.branch or self.branch == "HEAD" or _REVISION_SYNTAX.search(self.branch):
            return []
        return [f"refs/heads/{self.branch}", f"refs/remotes/origin/{self.branch}"]


class TreeEntry(NamedTuple):
    """One file or directory in a git tree."""

    object_id: str
    is_directory: bool


class GitObject(NamedTuple):
    """A blob, tree, commit or tag, with its raw content."""

    object_id: str
    object_type: str
    content: bytes

    def list_entries(self) -> dict[str, TreeEntry]:
        """Return a tree's entries by name, and no entries for another type of object."""
        if self.object_type != "tree":
            return {}
        entries = {}
        offset = 0
        id_length = len(self.object_id) // 2
        while (header_end := self.content.find(b"\0", offset)) >= 0:  # an entry is `MODE NAME`, a NUL, and a binary id
            mode, _, name = self.content[offset:header_end].decode(errors="replace").partition(" ")
            offset = header_end + 1 + id_length
            entries[name] = TreeEntry(self.content[header_end + 1 : offset].hex(), mode.lstrip("0") == "40000")
        return entries


def get_first_commit(repository_root: Path) -> str | None:
    """Return the id of the root commit on the first-parent chain of HEAD, or None."""
    return _run_git(repository_root, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--").strip() or None


def find_existing_commits(repository_root: Path, commits: Iterable[str]) -> set[str]:
    """Return the full ids of those `commits` that the repository contains."""
    batch_input = "".join(f"{commit}\n" for commit in commits if commit.isalnum() and commit.isascii())
    lines = (
        _run_git(repository_root, "cat-file", "--batch-check", stdin_text=batch_input).splitlines()
        if batch_input
        else []
    )
    return {line.split()[0] for line in lines if " commit " in line}


def list_linked_work_trees(repository_root: Path) -> list[Path]:
    """Return the repository's linked worktrees, including deleted ones that git has not pruned."""
    work_trees = []
    for gitdir_file in (repository_root / ".git/worktrees").glob("*/gitdir"):
        with suppress(OSError, ValueError):
            work_trees.append(
                Path(os.path.normpath(gitdir_file.parent / os.fsdecode(gitdir_file.read_bytes().strip()))).parent
            )
    return work_trees


class ObjectReader:
    """Reads a repository's objects through one `git cat-file` process, which runs no hook or filter.

    The process starts at the first read, and ends with `close` or when the reader is garbage-collected.
    """

    def __init__(self, repository_root: Path) -> None:
        self._command = _build_command(repository_root, "cat-file", "--batch")
        self._process: subprocess.Popen[bytes] | None = None
        self.close: Callable[[], object] = lambda: None

    def read_object(self, name: str, *, max_bytes: int) -> GitObject | None:
        """Return the object `name`, as in `REVISION:PATH`; None if it is missing, exceeds `max_bytes` or git fails."""
        if not self._command or _CONTROL_CHARACTER.search(name):
            return None
        try:
            return self._request_object(self._process or self._start_process(self._command), name, max_bytes)
        except OSError, ValueError:
            self.close()
            self._process = None
            return None

    def _start_process(self, command: list[str]) -> subprocess.Popen[bytes]:
        self._process = process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _OFFLINE_ENVIRONMENT,
            creationflags=CREATE_NO_WINDOW,
        )
        self.close = weakref.finalize(self, _stop_process, process)
        return process

    def _request_object(self, process: subprocess.Popen[bytes], name: str, max_bytes: int) -> GitObject | None:
        stdin = cast(IO[bytes], process.stdin)
        stdout = cast(IO[bytes], process.stdout)
        stdin.write(os.fsencode(name) + b"\n")
        stdin.flush()
        if not (header := stdout.readline()):
            raise OSError(f"git exited while reading {name!r}")
        if not (match := _OBJECT_HEADER.fullmatch(header.decode(errors="replace"))):
            return None
        if (size := int(match["size"])) > max_bytes:
            raise ValueError(f"{name!r} has {size} bytes, more than max_bytes={max_bytes}")
        return GitObject(match["id"], match["type"], stdout.read(size + 1)[:size])

    @contextmanager
    def limit_duration(self) -> Iterator[None]:
        """Kill git if the block exceeds the timeout. That read and all later ones then return None."""
        timer = threading.Timer(_TIMEOUT_SECONDS, self._abort_reads)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _abort_reads(self) -> None:
        self._command = None
        if process := self._process:
            process.kill()


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _build_command(repository_root: Path, *arguments: str) -> list[str] | None:
    """Return the git command line for `repository_root`, or None without git or without a repository."""
    git_directory = repository_root / ".git"
    if not (os.path.isfile(git_directory) or os.path.isfile(git_directory / "HEAD")):
        return None
    # On Windows, `which` also searches the current directory, which may be an untrusted repository.
    git = shutil.which("git") or ""
    return [git, f"--git-dir={git_directory}", *arguments] if Path(git).is_absolute() else None


def _run_git(repository_root: Path, *arguments: str, stdin_text: str = "") -> str:
    """Run git with `arguments`, and return its stdout, or an empty string if it fails."""
    if not (command := _build_command(repository_root, *arguments)):
        return ""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        process = subprocess.run(
            command,
            input=stdin_text.encode(),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            env=os.environ | _OFFLINE_ENVIRONMENT,
            creationflags=CREATE_NO_WINDOW,
            check=True,
        )
        return process.stdout.decode(errors="replace")
    return ""
