"""The sidecar's log file. It records event names and ids, and never prompts, commands or tokens."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import override

from avatar_bridge.common.directories import get_sidecar_log_path
from avatar_bridge.common.files import create_private_directory
from avatar_bridge.common.text import replace_control_characters

logger = logging.getLogger(__name__)

_MAX_FILE_BYTES = 256 * 1024


class _LogFileHandler(RotatingFileHandler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        # `serve` writes here too, and Windows cannot rotate a file that another process holds open.
        super().emit(record)
        with suppress(OSError):
            if stream := self.stream:
                self.stream = None
                stream.close()

    @override
    def format(self, record: logging.LogRecord) -> str:
        timestamp = logging.Formatter().formatTime(record)
        line = replace_control_characters(f"{timestamp} {record.process} {record.levelname} {record.getMessage()}")
        if not record.exc_info or not (error := record.exc_info[1]):
            return line
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        # The exception's message is omitted, because it may quote an event.
        frames = traceback.extract_tb(error.__traceback__)
        locations = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        return f"{line.partition(' <')[0]}: {type(error).__name__} at {' > '.join(locations)}"

    @override
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore the error: a full disk must not stop the sidecar."""


@contextmanager
def log_to_file() -> Iterator[None]:
    """Add the log file to the root logger, and log the start, the end and any exception of the `with` block."""
    with suppress(OSError):
        create_private_directory(get_sidecar_log_path().parent)
        logging.getLogger().addHandler(
            _LogFileHandler(
                get_sidecar_log_path(), maxBytes=_MAX_FILE_BYTES, backupCount=1, encoding="utf-8", delay=True
            )
        )
        logging.getLogger("avatar_bridge").setLevel(logging.INFO)
    logger.info("sidecar.started")
    try:
        yield
    except Exception:
        logger.info("sidecar.failed", exc_info=True)
        raise
    logger.info("sidecar.ended")
