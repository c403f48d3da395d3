"""Keeps the configuration of a long-running process current."""

import asyncio
import os
from collections.abc import Callable

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.directories import get_config_path
from avatar_bridge.common.files import get_file_signature
from avatar_bridge.common.watcher import FileWatcher
from avatar_bridge.config.file import load_config
from avatar_bridge.config.types import Config

_SETTLE_SECONDS = 0.05  # an editor may truncate or rename the file before it writes the new content


class ConfigWatcher:
    """The `config` in force, and the file's `problem`, if any. Each of `observers` is called after either changes.

    `config` is empty until `loaded` is set.
    """

    def __init__(self) -> None:
        self.config = Config()
        self.problem: str | None = None
        self.loaded = asyncio.Event()
        self.observers: list[Callable[[], None]] = []
        self._reload_lock = asyncio.Lock()  # so that an earlier read cannot replace the result of a later one

    async def run(self, file_watcher: FileWatcher) -> None:
        """Load the file now and after each change, until cancelled."""
        path = get_config_path()
        file_changed = AutoResetEvent()
        paths = {str(path), os.path.realpath(path)}
        with file_watcher.watch_state(lambda: get_file_signature(path), file_changed, paths=paths):
            while True:
                await self.reload()
                await file_changed.wait_and_clear()
                await asyncio.sleep(_SETTLE_SECONDS)

    async def reload(self) -> None:
        """Load the file, without waiting for the report of a change."""
        async with self._reload_lock:
            loaded_config = await asyncio.to_thread(load_config)
            has_changed = loaded_config != (self.config, self.problem) or not self.loaded.is_set()
            self.config, self.problem = loaded_config
        self.loaded.set()
        if has_changed:
            for observer in self.observers:
                observer()
