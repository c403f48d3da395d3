"""Printing logged warnings on stderr."""

import logging
from typing import override

from avatar_bridge.common.text import replace_control_characters


class _WarningFormatter(logging.Formatter):
    @override
    def format(self, record: logging.LogRecord) -> str:
        return replace_control_characters(f"avatar-bridge: warning: {record.getMessage()}")


def configure_warning_logging() -> None:
    """Print log records of level WARNING and above on stderr. Does nothing if logging already has a handler."""
    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    handler.setFormatter(_WarningFormatter())
    logging.basicConfig(handlers=[handler])
