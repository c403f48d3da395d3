"""The encoding of `spending.calls` and `runs.activity`. A query decodes them only if its range divides a row.

Both are MessagePack. To keep them short, timestamps are stored as milliseconds after the row's own timestamp.
"""

from collections.abc import Iterable
from itertools import batched

lazy import msgspec

lazy from avatar_bridge.engine.usage.allocation import TimedUsage
lazy from avatar_bridge.engine.views.session_records import WorkRecord


def pack_calls(calls: TimedUsage, base_timestamp: float) -> bytes | None:
    """Return the value of `spending.calls` for a row at `base_timestamp`, or None if no call is later than that."""
    if all(timestamp <= base_timestamp for timestamp in calls):
        return None
    offsets = _to_offsets(calls, base_timestamp)
    rows = zip(offsets, calls.values(), strict=True)
    return msgspec.msgpack.encode([value for offset, amounts in rows for value in (offset, *amounts)])


def unpack_calls(packed: bytes | None, base_timestamp: float) -> TimedUsage:
    """Return the calls that `pack_calls` was given."""
    calls: TimedUsage = {}
    for offset, *amounts in batched(msgspec.msgpack.decode(packed) if packed else (), 4, strict=True):
        timestamp = _to_timestamp(offset, base_timestamp)
        calls[timestamp] = [sum(pair) for pair in zip(calls.get(timestamp, (0, 0, 0)), amounts, strict=True)]
    return calls


def pack_activity(work: WorkRecord, base_timestamp: float) -> bytes:
    """Return the value of `runs.activity` for a run that started at `base_timestamp`."""
    period_times = (timestamp for period in work.periods for timestamp in period)
    return msgspec.msgpack.encode(
        [_to_offsets(period_times, base_timestamp), _to_offsets(work.tool_call_times, base_timestamp)]
    )


def unpack_activity(packed: bytes, base_timestamp: float) -> tuple[list[tuple[float, ...]], list[float]]:
    """Return the periods, as pairs of start and end, and the tool call times that `pack_activity` was given."""
    period_times, tool_call_times = (
        [_to_timestamp(offset, base_timestamp) for offset in offsets] for offsets in msgspec.msgpack.decode(packed)
    )
    return list(batched(period_times, 2, strict=True)), tool_call_times


def _to_offsets(timestamps: Iterable[float], base_timestamp: float) -> list[int]:
    """Return milliseconds after `base_timestamp`.

    After the clock was set back, a timestamp may be earlier. It becomes 0, because no query looks before the row's
    time.
    """
    base_ms = round(base_timestamp * 1000)
    return [round(timestamp * 1000) - base_ms if timestamp > base_timestamp else 0 for timestamp in timestamps]


def _to_timestamp(offset: int, base_timestamp: float) -> float:
    return (round(base_timestamp * 1000) + offset) / 1000 if offset else base_timestamp
