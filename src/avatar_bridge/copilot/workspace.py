"""Reading a session's `workspace.yaml`. It has the name from `/rename`, for which the log has no event."""

from contextlib import suppress
from pathlib import Path

lazy import yaml  # slow to import, and few sessions are named

from avatar_bridge.common.files import open_shared
from avatar_bridge.common.text import replace_surrogates, truncate_line
from avatar_bridge.copilot.events import TitleChanged

WORKSPACE_FILE_NAME = "workspace.yaml"


def read_title_event(log_path: Path) -> TitleChanged:
    """Return an event whose title is the result of `read_session_name`."""
    return TitleChanged(data=TitleChanged.Data(title=read_session_name(log_path)))


def read_session_name(log_path: Path) -> str | None:
    """Return the name that the user gave the session of `log_path`, or None if there is none or it is unreadable."""
    with suppress(OSError):
        with open_shared(log_path.with_name(WORKSPACE_FILE_NAME)) as file:
            content = file.read()
        if b"user_named: true" in content:
            with suppress(yaml.YAMLError, TypeError, KeyError, ValueError, OverflowError, RecursionError):
                name = truncate_line(yaml.load(content, yaml.BaseLoader)["name"])
                return name and replace_surrogates(name)
    return None
