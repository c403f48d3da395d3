"""Allocation of each agent's total to times and models. It never changes a sum."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from avatar_bridge.common.time_range import SLOT_SECONDS
from avatar_bridge.engine.usage.ledger import (
    MEASURES,
    Ledger,
    ReplyTimes,
    TurnSegment,
    UsageAccount,
    UsageBucket,
    UsageDelta,
    UsageKey,
)

_WeightedPoints = list[tuple[UsageKey, float, int]]  # each point is a key, a timestamp and a weight
TimedUsage = dict[float, list[int]]  # amounts by timestamp, then by measure
Interval = tuple[float, float]  # both ends are inclusive


class UsageShare(Struct, gc=False):
    """The usage under one `UsageKey`. Within the interval `estimated`, the timestamps of `calls` are estimates."""

    calls: TimedUsage = {}
    estimated_interval: Interval | None = None


class AgentTotal(NamedTuple):
    """An agent's `amounts` by measure, and the default model, segment and timestamp of that usage."""

    amounts: Sequence[int]
    model: str | None
    turn_segment: TurnSegment
    timestamp: float
    is_run: bool = True


def allocate_usage(ledger: Ledger, totals: Mapping[UsageAccount, AgentTotal]) -> dict[UsageKey, UsageShare]:
    """Distribute each account's total over its calls, and the remainder over the deltas in `ledger`.

    Earlier items of `totals` take from the deltas first, so the runs must precede the main agent.
    """
    shares: dict[UsageKey, UsageShare] = defaultdict(UsageShare)
    buckets_by_account: dict[UsageAccount, list[UsageBucket]] = defaultdict(list)
    for bucket in ledger.buckets:
        buckets_by_account[bucket.key.account].append(bucket)
    for measure in MEASURES:
        delta_pool = None
        for account, total in totals.items():
            if not (amount := total.amounts[measure]):
                continue
            buckets = buckets_by_account.get(account, ())
            call_points = [
                (bucket.key, at, weight) for bucket in buckets for at, weight in bucket.iterate_amounts(measure)
            ]
            call_sum = sum(weight for _, _, weight in call_points)
            call_parts = call_points if call_sum <= amount else _distribute_amount(amount, call_points)
            _add_parts(shares, measure, call_parts, estimated_interval=None)
            if call_sum < amount:
                delta_pool = delta_pool or _DeltaPool(ledger, measure)
                for taken, points in delta_pool.take_amount(account, total, amount - call_sum):
                    # A run's sum is exact only over the entire run. The main agent's is exact for each delta.
                    times = [at for _, at, _ in points]
                    interval = (min(times), max(times))
                    if total.is_run:
                        interval = delta_pool.reply_intervals.get(account, interval)
                    estimated = interval if interval[0] < interval[1] else None
                    _add_parts(shares, measure, _distribute_amount(taken, points), estimated)
    return shares


def _add_parts(
    shares: dict[UsageKey, UsageShare],
    measure: int,
    parts: Iterable[tuple[UsageKey, float, int]],
    estimated_interval: Interval | None,
) -> None:
    """Add `parts` of `measure` to `shares`, and extend each share's interval to include `estimated`."""
    for key, at, part in parts:
        if part:
            share = shares[key]
            share.calls.setdefault(at, [0, 0, 0])[measure] += part
            if estimated_interval and estimated_interval != share.estimated_interval:
                start, end = share.estimated_interval or estimated_interval
                share.estimated_interval = min(start, estimated_interval[0]), max(end, estimated_interval[1])


class _DeltaPool:
    """The deltas of one measure, with the amount of each that is not allocated yet."""

    def __init__(self, ledger: Ledger, measure: int) -> None:
        self._deltas = ledger.deltas[measure]
        self._remainders = [delta.amount for delta in self._deltas]
        self._replies_by_account = _group_by_account([_build_weighted_points(batch) for batch in ledger.replies])
        self.reply_intervals = {
            account: (min(at for _, at, _ in replies), max(at for _, at, _ in replies))
            for account, replies in self._replies_by_account.items()
        }
        self._replies_by_delta = [
            _group_by_account([_build_weighted_points(batch) for batch in delta.replies]) for delta in self._deltas
        ]
        self._indexes_by_account: dict[UsageAccount, list[int]] = defaultdict(list)
        for index, replies in enumerate(self._replies_by_delta):
            for account in replies:
                self._indexes_by_account[account].append(index)

    def take_amount(
        self, account: UsageAccount, total: AgentTotal, amount: int
    ) -> Iterator[tuple[int, _WeightedPoints]]:
        """Yield positive parts that add up to `amount`, each with the replies that used it."""
        # A delta with replies of no other account certainly belongs to `account`, so it comes first.
        own_indexes = sorted(
            self._indexes_by_account.get(account, []), key=lambda index: len(self._replies_by_delta[index]) > 1
        )
        model_indexes = [
            index
            for index in own_indexes
            if _filter_by_model(self._replies_by_delta[index][account], self._deltas[index])
        ]
        other_indexes = range(0 if total.is_run else len(self._deltas))
        for index in [*model_indexes, *own_indexes, *other_indexes]:
            if taken := min(amount, self._remainders[index]):
                self._remainders[index] -= taken
                amount -= taken
                yield taken, self._select_points(index, account)
        key = UsageKey(account, total.model, total.turn_segment, total.timestamp // SLOT_SECONDS)
        if amount:
            yield amount, self._replies_by_account.get(account) or [(key, total.timestamp, 1)]

    def _select_points(self, index: int, account: UsageAccount) -> _WeightedPoints:
        """Return the points over which `account` spreads its part of the delta at `index`."""
        delta, replies = self._deltas[index], self._replies_by_delta[index]
        points = replies.get(account) or [*other_points for other_points in replies.values()]
        points = _filter_by_model(points, delta) or points
        models = {key.model for key, _, _ in points}
        model = delta.model or (models.pop() if len(models) == 1 else None)
        points = points or [
            (UsageKey(account, model, delta.turn_segment, delta.timestamp // SLOT_SECONDS), delta.timestamp, 1)
        ]
        return [(replace(key, account=account, model=model), at, weight) for key, at, weight in points]


def _build_weighted_points(replies: ReplyTimes) -> _WeightedPoints:
    return [(key, at, 1) for key, times in replies.items() for at in times]


def _group_by_account(batches: list[_WeightedPoints]) -> dict[UsageAccount, _WeightedPoints]:
    grouped: dict[UsageAccount, _WeightedPoints] = {}
    for batch in batches:
        for point in batch:
            grouped.setdefault(point[0].account, []).append(point)
    return grouped


def _filter_by_model(points: _WeightedPoints, delta: UsageDelta) -> _WeightedPoints:
    return [point for point in points if point[0].model == delta.model]


def _distribute_amount(amount: int, points: _WeightedPoints) -> Iterator[tuple[UsageKey, float, int]]:
    """Yield integer parts, in proportion to the weights of `points`, that add up to `amount`."""
    if amount:
        cumulative_weights = [0, *accumulate(weight for _, _, weight in points)]
        for (key, at, _), (before, after) in zip(points, pairwise(cumulative_weights), strict=True):
            if part := amount * after // cumulative_weights[-1] - amount * before // cumulative_weights[-1]:
                yield key, at, part
