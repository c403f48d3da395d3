"""Formatting of times, amounts and outcomes for tables and reports."""

from datetime import datetime
from math import floor, log10

_LABELS_BY_STATUS = frozendict(cancelled="stopped")


def format_outcome(status: str) -> str:
    """Return the word that the user sees for a run's `status`."""
    return _LABELS_BY_STATUS.get(status, status)


def format_duration(seconds: float) -> str:
    """Return `seconds` in at most two units, such as `45s`, `3m 07s`, `1h 05m` or `2d 3h`."""
    minutes, remaining_seconds = divmod(int(seconds), 60)
    if minutes >= 48 * 60:
        return f"{minutes // 1440}d {minutes // 60 % 24}h"
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {remaining_seconds:02}s" if minutes else f"{remaining_seconds}s"


def format_decimal(value: float) -> str:
    """Return `value`, such as credits, with two decimals, or with two significant digits if it is below 0.1."""
    decimal_count = 1 - floor(log10(value)) if 0 < value < 0.1 else 2
    return f"{value:,.{decimal_count}f}"


def format_local_time(timestamp: str | float) -> str:
    """Return `timestamp`, which is ISO 8601 text or seconds since 1970, as local `YYYY-MM-DD HH:MM`."""
    local_time = (
        datetime.fromisoformat(timestamp).astimezone()
        if isinstance(timestamp, str)
        else datetime.fromtimestamp(timestamp)
    )
    return local_time.strftime("%Y-%m-%d %H:%M")
