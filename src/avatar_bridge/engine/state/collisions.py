"""Detects collisions: two live runs write one file, or a git command discards a live run's uncommitted changes.

A false positive is worse than a false negative, so a doubtful case is not reported.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot.events import WorkingContext
from avatar_bridge.copilot.paths import normalize_path
from avatar_bridge.engine.state.run import Run
from avatar_bridge.schema.enums import CollisionKind
from avatar_bridge.shell.git import TreeChange


class Collision(NamedTuple):
    """A collision on which the user can still act."""

    kind: CollisionKind
    subject: str  # the file or the command
    runs: list[Run]  # for the kind "git", the first ran the command


_CollisionKey = tuple[Run | None, str]  # None and a file, or a run and its command


class _CollisionRecord(NamedTuple):
    subject: str
    writers: dict[Run, int]  # with each run's `activated_index` at the time
    discarding_run: Run | None = None
    stashed_work_tree: str | None = None  # set if the changes were only stashed
    event_index: int = 0

    def list_live_writers(self) -> list[Run]:
        """Return the writers that are still in the same activation."""
        return [run for run, index in self.writers.items() if run.is_live and run.activated_index == index]

    def is_active(self) -> bool:
        return len(self.list_live_writers()) >= (1 if self.discarding_run else 2)

    def has_writer_with_inferred_end(self) -> bool:
        return any(run.inferred_end for run in self.writers)


class CollisionDetector:
    """Records the writes and git commands of a session's runs, and lists the collisions among them."""

    def __init__(self, main_agent: Run) -> None:
        self._main_agent = main_agent
        self._last_commit_index = 0  # that commit may contain everything written before it
        self._writers: dict[Run, None] = {}
        self._records: dict[_CollisionKey, _CollisionRecord] = {}

    def record_write(self, run: Run, path: str, cwd: str | None, event_index: int) -> None:
        """Record that `run` wrote `path`, which may be relative to `cwd`."""
        normalized_path = normalize_path(path, cwd)
        conflicting_runs = [
            other
            for other in self._list_other_writers(run)
            if normalized_path in other.write_indexes and not self._has_delegated(other, run, normalized_path)
        ]
        if conflicting_runs:
            key = (None, normalized_path)
            earlier_writers = self._records[key].list_live_writers() if key in self._records else []
            writers = _map_to_activations([*earlier_writers, *conflicting_runs, run])
            self._add_record(key, _CollisionRecord(path, writers))
        run.write_indexes[normalized_path] = event_index
        self._writers[run] = None

    def record_git_commands(
        self, run: Run, changes: Iterable[TreeChange], context: WorkingContext, event_index: int, *, is_success: bool
    ) -> None:
        """Record the work tree `changes` of one command line that `run` executed in `context`."""
        for change in changes:
            work_tree = _resolve_work_tree(change, context.cwd, context.git_root)
            if change.effect == "unstash":  # even if a later part of the command line failed
                self._remove_stash_record(work_tree)
            elif change.effect == "commit":
                self._last_commit_index = event_index
            elif is_success and work_tree is not None and (writers := list(self._find_affected_runs(work_tree, run))):
                record = _CollisionRecord(
                    subject=truncate_line(change.command) or "",
                    writers=_map_to_activations(writers),
                    discarding_run=run,
                    stashed_work_tree=work_tree if change.effect == "stash" else None,
                    event_index=event_index,
                )
                self._add_record((run, record.subject), record)

    def restore_writer(self, run: Run) -> None:
        """Consider the writes of `run` again, after its inferred end was reverted."""
        if run.write_indexes:
            self._writers[run] = None

    def list_active(self) -> list[Collision]:
        """Return the collisions whose writers are still live, oldest first."""
        collisions = []
        for record in self._records.values():
            writers = record.list_live_writers()
            if record.discarding_run and writers:
                collisions.append(Collision("git", record.subject, [record.discarding_run, *writers]))
            elif len(writers) > 1:
                collisions.append(Collision("file", record.subject, writers))
        return collisions

    def _list_other_writers(self, run: Run) -> list[Run]:
        """Return the live writers except `run`, and discard the ended ones."""
        self._writers = {writer: None for writer in self._writers if writer.write_indexes}
        return [writer for writer in self._writers if writer is not run]

    def _has_delegated(self, writer: Run, run: Run, path: str) -> bool:
        """Return whether `writer` wrote `path` and then delegated the work to `run`."""
        is_earlier_write = writer.write_indexes[path] < run.activated_index
        return is_earlier_write and (writer is self._main_agent or run.is_descendant_of(writer))

    def _find_affected_runs(self, work_tree: str, discarding_run: Run) -> Iterator[Run]:
        """Yield the other runs that have changes in `work_tree` which are neither committed nor stashed."""
        stash_indexes = [
            record.event_index for record in self._records.values() if record.stashed_work_tree == work_tree
        ]
        last_clean_index = max([self._last_commit_index, *stash_indexes])
        for writer in self._list_other_writers(discarding_run):
            if not self._is_blocked_by(writer, discarding_run) and any(
                index > last_clean_index and _is_in_work_tree(path, work_tree)
                for path, index in writer.write_indexes.items()
            ):
                yield writer

    def _is_blocked_by(self, writer: Run, run: Run) -> bool:
        """Return whether `writer` is blocked until `run` ends, so that the two never work concurrently."""
        while run.is_sync:
            run = run.parent or self._main_agent
            if run is writer:
                return True
        return False

    def _remove_stash_record(self, work_tree: str | None) -> None:
        """Remove the record of the latest stash in `work_tree`, or in any work tree if that is None."""
        for key, record in reversed(self._records.items()):
            # A pop in a subdirectory still applies to the entire work tree.
            if record.stashed_work_tree is not None and (
                work_tree is None or work_tree.startswith(record.stashed_work_tree)
            ):
                del self._records[key]
                return

    def _add_record(self, key: _CollisionKey, record: _CollisionRecord) -> None:
        """Append `record`, and discard the records that cannot become active again."""
        self._records = {
            old_key: old_record
            for old_key, old_record in self._records.items()
            if old_key != key and (old_record.is_active() or old_record.has_writer_with_inferred_end())
        }
        self._records[key] = record


def _map_to_activations(runs: list[Run]) -> dict[Run, int]:
    return {run: run.activated_index for run in runs}


def _is_in_work_tree(path: str, work_tree: str) -> bool:
    # Users keep further work trees in a directory such as `.worktrees`, which git commands in the outer one skip.
    return path.startswith(work_tree) and "worktrees/" not in path[len(work_tree) :]


def _resolve_work_tree(change: TreeChange, cwd: str | None, git_root: str | None) -> str | None:
    """Return the prefix of the paths that `change` certainly affects, or None if that is less than a work tree."""
    if cwd is None:
        return None if change.directory else ""
    repository_root = _normalize_directory(git_root or cwd)
    command_directory = _normalize_directory(change.directory or ".", cwd)
    if command_directory == repository_root or not command_directory.startswith(repository_root):
        return command_directory
    if not change.is_whole_tree:
        return None
    # A subdirectory may be a work tree of its own, so only `cwd` certainly belongs to `repository_root`.
    return repository_root if command_directory == _normalize_directory(cwd) else command_directory


def _normalize_directory(directory: str, cwd: str | None = None) -> str:
    return normalize_path(directory, cwd).rstrip("/") + "/"
