"""Converting timestamps. They are ISO 8601 text in JSON, and seconds since 1970 in code, where 0 means unknown."""

from datetime import UTC, datetime


def parse_timestamp(value: object) -> float | None:
    """Return the ISO 8601 text `value` in seconds since 1970, or None if it is invalid. The default zone is UTC."""
    try:
        parsed = datetime.fromisoformat(value)  # type: ignore[arg-type]
    except TypeError, ValueError:
        return None
    if not 1970 < parsed.year < 3000:  # Windows cannot convert other years to local time
        return None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def format_timestamp(seconds: float) -> str:
    """Return `seconds` since 1970 as ISO 8601 text in UTC, with milliseconds."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def format_optional_timestamp(seconds: float) -> str | None:
    """Like `format_timestamp`, but return None if `seconds` is 0."""
    return format_timestamp(seconds) if seconds else None


def get_elapsed_seconds(start: float, end: float) -> float:
    """Return the seconds from `start` to `end`, or 0 if either is unknown or `end` is earlier."""
    return end - start if 0 < start < end else 0.0
