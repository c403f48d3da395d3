"""The record of when usage occurred and with which model: calls, unmeasured replies and deltas."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from avatar_bridge.common.time_range import SLOT_SECONDS

MEASURES = TOKENS, CREDITS, PREMIUM = range(3)  # a measure is an index into lists of amounts
_VALUES_PER_CALL = 1 + len(MEASURES)


class TurnSegment(Struct, frozen=True, eq=False):
    """The part of a turn that ran in one project. A rewind removes, and a fork copies, only complete turns."""

    session_id: str | None = None
    turn_key: str = ""  # the turn's key, which is the same in a fork's copy
    started_at: float = 0  # when the segment began
    project: Path | None = None


class UsageKey(Struct, frozen=True):
    """The account, model, segment and slot under which usage is summed."""

    account: UsageAccount
    model: str | None
    turn_segment: TurnSegment
    slot: float


class UsageBucket(Struct):
    """Consecutive calls of one account that have the same key."""

    key: UsageKey
    packed_calls: array[float]  # for each call its timestamp, then its amount of each measure

    def iterate_amounts(self, measure: int) -> Iterator[tuple[float, int]]:
        """Yield the time of each call, with its amount of `measure`."""
        return zip(
            self.packed_calls[::_VALUES_PER_CALL],
            map(int, self.packed_calls[1 + measure :: _VALUES_PER_CALL]),
            strict=True,
        )

    def sum_amounts(self, measure: int) -> int:
        """Return the sum of `measure` over all calls."""
        return int(sum(self.packed_calls[1 + measure :: _VALUES_PER_CALL]))


ReplyTimes = dict[UsageKey, list[float]]  # a batch: the timestamps of the unmeasured replies between two statements


class UsageDelta(Struct):
    """The `amount` of one measure that a statement adds, with the unmeasured `replies` that used it."""

    amount: int
    model: str | None  # None until a statement names the model
    replies: list[ReplyTimes]
    turn_segment: TurnSegment
    timestamp: float


class Ledger:
    """The calls, unmeasured replies and deltas of one session, in order of time."""

    def __init__(self) -> None:
        self.turn_segment = TurnSegment()
        self.buckets: list[UsageBucket] = []
        self.replies: list[ReplyTimes] = [{}]  # each statement starts a new batch
        self.deltas: list[list[UsageDelta]] = [[] for _ in MEASURES]  # by measure
        self.last_usage_at = 0.0  # the timestamp of the latest call or reply
        self._first_unstated_batch = [0 for _ in MEASURES]  # by measure, an index into `replies`
        self._counted_bucket_count = 0
        # By measure and model: what calls and deltas account for since the baseline.
        self._counted_amounts: list[dict[str | None, int]] = [{} for _ in MEASURES]

    def add_call(
        self, account: UsageAccount, model: str | None, now: float, tokens: int, credits: int, premium: int
    ) -> None:
        """Record a call of `account` at the timestamp `now`. `credits` is in billionths, `premium` in thousandths."""
        self.last_usage_at = now
        bucket = account.open_bucket
        slot = now // SLOT_SECONDS
        if (
            bucket is None
            or (key := bucket.key).slot != slot
            or key.turn_segment is not self.turn_segment
            or key.model != model
        ):
            bucket = account.open_bucket = UsageBucket(UsageKey(account, model, self.turn_segment, slot), array("d"))
            self.buckets.append(bucket)
        bucket.packed_calls.fromlist([now, tokens, credits, premium])

    def _count_new_calls(self) -> None:
        """Add the calls since the last statement to `_counted_amounts`, and close their buckets."""
        for bucket in self.buckets[self._counted_bucket_count :]:
            bucket.key.account.open_bucket = None
            for measure, counted in enumerate(self._counted_amounts):
                counted[bucket.key.model] = counted.get(bucket.key.model, 0) + bucket.sum_amounts(measure)
        self._counted_bucket_count = len(self.buckets)

    def add_reply(self, account: UsageAccount, model: str | None, now: float) -> None:
        """Record an unmeasured reply of `account` at the timestamp `now`."""
        self.last_usage_at = now
        key = UsageKey(account, model, self.turn_segment, now // SLOT_SECONDS)
        self.replies[-1].setdefault(key, []).append(now)

    def reset_baseline(self) -> None:
        """Record that later statements count from zero, and so exclude all usage up to now."""
        self._count_new_calls()
        self._counted_amounts = [{} for _ in MEASURES]
        self.exclude_pending_replies(*MEASURES)

    def exclude_pending_replies(self, *measures: int) -> None:
        """Exclude the replies so far from the later deltas of `measures`."""
        if self.replies[-1]:
            self.replies.append({})
        for measure in measures:
            self._first_unstated_batch[measure] = len(self.replies) - 1

    def apply_statement(self, measure: int, total: int, by_model: dict[str, int]) -> None:
        """Create the deltas for a statement of `measure`. `by_model` has the parts of `total` that name a model."""
        self._count_new_calls()
        counted, deltas = self._counted_amounts[measure], self.deltas[measure]
        replies = [batch for batch in self.replies[self._first_unstated_batch[measure] :] if batch]
        at = max(self.last_usage_at, self.turn_segment.started_at)
        remainder = total - sum(counted.values())
        for model, stated_amount in by_model.items():
            added = stated_amount - counted.get(model, 0)
            assigned = self._assign_model_to_deltas(deltas, model, min(added, counted.get(None, 0)))
            counted[model] = stated_amount
            counted[None] = counted.get(None, 0) - assigned
            if (added := min(added - assigned, remainder)) > 0:
                deltas.append(UsageDelta(added, model, replies, self.turn_segment, at))
                remainder -= added
        if remainder > 0:
            deltas.append(UsageDelta(remainder, None, replies, self.turn_segment, at))
        counted[None] = 0  # exclude the old value from the sum below
        counted[None] = total - sum(counted.values())
        self.exclude_pending_replies(measure)

    def _assign_model_to_deltas(self, deltas: list[UsageDelta], model: str, amount: int) -> int:
        """Assign up to `amount` of the `deltas` without a model to `model`, and return the amount assigned.

        A checkpoint states a total without models, and a later statement names them.
        """
        if amount <= 0:
            return 0
        remainder = amount

        def rank_by_model_match(delta: UsageDelta) -> tuple[bool, int]:
            models = {key.model for batch in delta.replies for key in batch}
            return model not in models, len(models)

        unassigned_deltas = [delta for delta in deltas if delta.model is None and delta.amount]
        for delta in sorted(unassigned_deltas, key=rank_by_model_match):
            if remainder and (taken := min(remainder, delta.amount)):
                deltas.append(UsageDelta(taken, model, delta.replies, delta.turn_segment, delta.timestamp))
                delta.amount -= taken
                remainder -= taken
        return amount - remainder


class UsageAmount(NamedTuple):
    """An amount of tokens and credits."""

    tokens: int = 0
    nano_credits: int = 0

    @property
    def credits(self) -> float:
        """The credits in whole units, rounded to six decimal places."""
        return round(self.nano_credits / 1e9, 6)


@dataclass(slots=True)
class MeasureCounter:
    """The running total of one measure: the latest statement plus the calls since.

    From Copilot CLI 1.0.102 on, each call is reported twice, live and in the log, so the two are summed separately.
    """

    stated_amount: int = 0
    live_amount: int = 0
    logged_amount: int = 0
    last_statement: int = 0  # includes `omitted_amount`
    omitted_amount: int = 0  # usage that Copilot's statements no longer include

    @property
    def value(self) -> int:
        """The stated amount plus the larger of the two sums of calls."""
        return self.stated_amount + (self.live_amount if self.live_amount > self.logged_amount else self.logged_amount)

    def reset_to(self, value: int) -> None:
        """Set the total to `value`, which includes all calls so far."""
        self.stated_amount, self.live_amount, self.logged_amount = value, 0, 0

    def apply_cumulative_statement(self, value: int, *, minimum: int = 0) -> bool:
        """Apply the cumulative `value`, and return whether it is lower than the previous statement.

        If it is, the total stays as it is or rises to `minimum`, and later statements count on from there.
        """
        has_decreased = value + self.omitted_amount < self.last_statement
        if has_decreased:
            self.omitted_amount = max(self.value, minimum) - value
        self.last_statement = value + self.omitted_amount
        self.reset_to(self.last_statement)
        return has_decreased


@dataclass(slots=True, eq=False)
class UsageAccount:
    """The usage of one run, or of the main agent."""

    tokens: MeasureCounter = field(default_factory=MeasureCounter)
    credits: MeasureCounter = field(default_factory=MeasureCounter)
    has_statement: bool = False
    reported_tokens: int = 0  # from the run's end event, which is all that older logs have
    omitted_tokens: int = 0  # the part of `reported_tokens` that statements omit after a fork or a rewind
    compaction_credits: int = 0  # of a run; statements attribute them to the main agent
    has_unknown_tokens: bool = False  # it has an unmeasured reply that no statement or end event covers
    has_unknown_credits: bool = False
    children_tokens: int = 0  # the tokens that the runs which it spawned have reported
    unreported_child_count: int = 0  # the number of those runs that have not reported yet
    open_bucket: UsageBucket | None = None  # the ledger's bucket to which the next call may be appended
    # What `UsageTotals.update_run_sums` last added: tokens, credits, and the two `has_unknown` flags.
    summed_values: tuple[int, int, bool, bool] = (0, 0, False, False)

    @property
    def amount(self) -> UsageAmount:
        """The best known usage. Without a statement, the tokens on the run's end event are a lower bound."""
        tokens = self.tokens.value
        return UsageAmount(tokens if self.has_statement else max(tokens, self.reported_tokens), self.credits.value)
