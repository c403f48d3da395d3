"""`serve`, `replay`, `demo` and `watch LOG`, which run a private server instead of using the shared sidecar."""

import asyncio
import os
from argparse import Namespace
from collections.abc import Awaitable, Callable
from pathlib import Path

from avatar_bridge.common.errors import FileError
from avatar_bridge.common.work_trees import require_project_directory
from avatar_bridge.copilot.home import find_log, get_log_id, get_sessions_directory
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.demo import RECORDINGS, TEAM_DIRECTORY
from avatar_bridge.hub.hub import Hub
from avatar_bridge.server.log_file import log_to_file
from avatar_bridge.server.runner import run_private_server
from avatar_bridge.sources.discovery import Discovery
from avatar_bridge.sources.log import LogSource
from avatar_bridge.sources.replay import ReplaySource
from avatar_bridge.sources.stdin import StdinSource
from avatar_bridge.squad.reader import TeamReader


def run_serve(args: Namespace) -> None:
    """Serve the events that arrive on stdin, until it closes. Raises BridgeError or OSError."""
    hub = Hub()
    directory_tracker = WorkingDirectoryTracker(args.project.absolute(), "initial")

    def attach_stdin() -> Awaitable[object]:
        return hub.sessions.create_session(None, directory_tracker).attach_source(StdinSource())

    with log_to_file():
        _run_server(args, hub, attach_stdin, project=args.project, should_open_browser=False)


def run_private_watch(args: Namespace) -> None:
    """Follow `args.log`, or all recent logs, until interrupted. Raises BridgeError or OSError."""
    if not args.log:
        hub = Hub(Discovery({get_sessions_directory()}, args.project))
        _run_server(
            args, hub, lambda: asyncio.Event().wait(), project=args.project, should_open_browser=not args.no_open
        )
        return
    hub = Hub()
    log = _find_regular_log_file(args.log)
    log_id = get_log_id(log) or "log"
    directory_tracker = WorkingDirectoryTracker(args.project, "always")

    def attach_log() -> Awaitable[object]:
        return hub.sessions.create_session(log_id, directory_tracker).attach_source(LogSource(log, hub.file_watcher))

    _run_server(args, hub, attach_log, project=args.project, should_open_browser=not args.no_open)


def run_replay(args: Namespace) -> None:
    """Play `args.log` on the page, until interrupted. Raises BridgeError or OSError."""
    hub = Hub()
    source = ReplaySource(_find_regular_log_file(args.log), "replay", speed=args.speed)
    directory_tracker = WorkingDirectoryTracker(args.project, "always")

    def attach_replay() -> Awaitable[object]:
        return hub.sessions.create_session(None, directory_tracker).attach_source(source)

    _run_server(args, hub, attach_replay, project=args.project, should_open_browser=not args.no_open)


def run_demo(args: Namespace) -> None:
    """Play the bundled recordings on the page, until interrupted. The store is not opened."""
    hub = Hub(Discovery(set()), has_history=False)
    roster = TeamReader().read_directory(TEAM_DIRECTORY)

    def attach_recordings() -> Awaitable[object]:
        sessions_by_log = {log: hub.sessions.create_session(log.stem, None, roster) for log in RECORDINGS}
        return asyncio.wait(
            [
                session.attach_source(ReplaySource(log, "demo", speed=args.speed))
                for log, session in sessions_by_log.items()
            ]
        )

    _run_server(args, hub, attach_recordings, project=None, should_open_browser=not args.no_open)


def _run_server(
    args: Namespace,
    hub: Hub,
    attach_sources: Callable[[], Awaitable[object]],
    *,
    project: Path | None,
    should_open_browser: bool,
) -> None:
    """Serve `hub` until the result of `attach_sources` completes. Raises FileError if `project` is no directory."""
    if project:
        require_project_directory(project)
    run_private_server(hub, attach_sources, policy=args.cards, port=args.port, should_open_browser=should_open_browser)


def _find_regular_log_file(log_argument: Path) -> Path:
    log = find_log(log_argument)
    if not os.path.isfile(log):
        raise FileError(log, "is not a regular file")
    return log
