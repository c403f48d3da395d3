"""`FileWatcher` reports changes through file system events, and through its timer where there are none."""

import asyncio
import errno
import shutil
from contextlib import asynccontextmanager

import pytest
import watchfiles

from avatar_bridge.common import watcher
from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.files import write_atomically
from tests.support.environment import TIMEOUT_SECONDS
from tests.support.in_process_sidecar import wait_until


@pytest.fixture(autouse=True)
def disable_delays(monkeypatch):
    """Start listening at once, and never check for missed events, so that a test fails if an event is missing."""
    monkeypatch.setattr(watcher, "_START_DELAY_SECONDS", 0)
    monkeypatch.setattr(watcher, "_MISSED_EVENT_CHECK_INTERVAL_SECONDS", 3600)


@asynccontextmanager
async def watch_file(path, *, watched_path=None, expects_listener=True, **options):
    """Yield a function that waits until the watcher has reported the expected content of `path`, and listens again."""
    file_watcher, changed = watcher.FileWatcher(), AutoResetEvent()

    def read_content():
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return None

    async def wait_for_listener():
        await wait_until(lambda: file_watcher._is_listening or not expects_listener)

    async def wait_for_content(expected):
        await changed.wait_and_clear()
        await wait_until(lambda: watch.last_state == expected)
        await wait_for_listener()

    paths = [watched_path or path]
    with file_watcher.watch_state(read_content, changed, paths=paths, interval_seconds=0.02, **options) as watch:
        async with asyncio.timeout(TIMEOUT_SECONDS), asyncio.TaskGroup() as task_group:
            task = task_group.create_task(file_watcher.run())
            await wait_for_listener()
            yield wait_for_content
            task.cancel()


async def test_file_in_missing_directory_is_detected(tmp_path):
    path = tmp_path / "project/.squad/team.md"
    async with watch_file(path) as wait_for_content:
        path.parent.mkdir(parents=True)
        for content in (b"created", b"modified"):
            path.write_bytes(content)
            await wait_for_content(content)


async def test_repeated_atomic_replacement_is_detected(tmp_path):
    (path := tmp_path / "team.md").touch()
    async with watch_file(path) as wait_for_content:
        for content in (b"first", b"second"):
            write_atomically(path, content)
            await wait_for_content(content)


async def test_recreated_directory_is_watched_again(tmp_path):
    (directory := tmp_path / ".squad").mkdir()
    (path := directory / "team.md").touch()
    async with watch_file(path) as wait_for_content:
        shutil.rmtree(directory)
        directory.mkdir()
        for content in (b"recreated", b"modified"):
            path.write_bytes(content)
            await wait_for_content(content)


async def test_new_directory_entry_is_detected(tmp_path):
    async with watch_file(path := tmp_path / "new", watched_path=tmp_path / watcher.ALL_ENTRIES) as wait_for_content:
        path.touch()
        await wait_for_content(b"")


async def test_file_is_polled_at_inotify_limit(tmp_path, monkeypatch):
    attempted_paths = []

    def raise_limit_error(*paths, **_):
        attempted_paths.extend(paths)
        raise OSError(errno.ENOSPC, "OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", raise_limit_error)
    async with watch_file(path := tmp_path / "team.md", expects_listener=False) as wait_for_content:
        await wait_until(lambda: attempted_paths)
        path.write_bytes(b"created")
        await wait_for_content(b"created")


async def test_change_without_event_is_detected(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_MISSED_EVENT_CHECK_INTERVAL_SECONDS", 0.05)
    async with watch_file(path := tmp_path / "team.md", watched_path=tmp_path / "unrelated") as wait_for_content:
        path.write_bytes(b"created")
        await wait_for_content(b"created")


async def test_polling_without_file_events_detects_each_write(tmp_path, monkeypatch):
    monkeypatch.setattr("avatar_bridge.common.watcher._USES_FILE_EVENTS", False)
    async with watch_file(path := tmp_path / "log", expects_listener=False) as wait_for_content:
        for content in (b"1", b"2", b"3"):
            path.write_bytes(content)
            await wait_for_content(content)
