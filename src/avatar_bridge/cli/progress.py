"""A progress line on stderr, for commands that read large logs."""

import math
import sys
import time
from typing import Self

lazy from rich.console import Console
lazy from rich.live import Live

_DELAY_SECONDS = 0.3
_UPDATE_INTERVAL_SECONDS = 0.1


class ProgressLine:
    """A context manager that shows `label` and a percentage, and erases them on exit.

    The line appears only in a terminal, and only after a short delay, so a fast command never imports rich.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        is_terminal = sys.stderr and sys.stderr.isatty()
        self._next_update_at = time.monotonic() + _DELAY_SECONDS if is_terminal else math.inf
        self._display: Live | None = None

    def show_progress(self, fraction: float) -> None:
        """Show `fraction`, from 0 to 1, unless the last update was too recent."""
        now = time.monotonic()
        if now < self._next_update_at:
            return
        self._next_update_at = now + _UPDATE_INTERVAL_SECONDS
        if self._display is None:
            console = Console(stderr=True, markup=False, emoji=False, highlight=False)
            self._display = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
            self._display.start()
        self._display.update(f"{self._label}: {min(fraction, 1):4.0%}", refresh=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._display is not None:
            self._display.stop()
