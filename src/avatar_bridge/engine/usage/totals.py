"""The total usage of a session and of each agent in it.

The session's total is Copilot's own: its latest statement plus the calls since. Usage that cannot be attributed to a
run belongs to the main agent, unless the usage of some run is unknown: then it is unattributed.
"""

from collections import Counter
from operator import add, sub
from typing import NamedTuple

from avatar_bridge.copilot.events import Metrics, ModelCall, SessionMetrics
from avatar_bridge.copilot.versions import VersionTraits
from avatar_bridge.engine.usage.ledger import (
    CREDITS,
    MEASURES,
    PREMIUM,
    TOKENS,
    Ledger,
    MeasureCounter,
    UsageAccount,
    UsageAmount,
)

_MAIN_AGENT_KEY = "main"  # Copilot's key for the main agent


class UsageBreakdown(NamedTuple):
    """A session's usage. `total` is the sum of all runs, `main` and `unattributed`."""

    total: UsageAmount
    main: UsageAmount
    unattributed: UsageAmount
    is_partial: bool  # Copilot has not stated all usage, so `total` is a lower bound


class _Rewind(NamedTuple):
    """A rewind at the timestamp `end`. The turns that it removed began between `start` and `end`."""

    session_id: str | None
    start: float
    end: float


class UsageTotals:
    """The running totals of one session. The event handlers update it, and views read `get_breakdown`."""

    def __init__(self) -> None:
        self.version_traits = VersionTraits()
        self.main_account = UsageAccount()
        self.ledger = Ledger()
        self.has_per_call_usage = False  # a call was reported, live or in the log
        self.has_logged_calls = False
        self.rewound_usage_included_until = 0.0  # the total includes the usage that was rewound up to this timestamp
        self._tokens, self._credits, self._premium = MeasureCounter(), MeasureCounter(), MeasureCounter()
        # Usage that statements exclude: earlier sessions of a joined log, or before a resume in an old version.
        self._baseline = UsageAmount()
        self._premium_baseline = 0
        self._unstated_reported_tokens = 0  # from the end events of runs, since the last statement
        self._unstated_tokens_by_account: Counter[UsageAccount] = Counter()  # the same tokens, by account
        self._has_unstated_replies = False
        self._has_lost_usage = False  # after a crash or a rewind, no statement will include some usage
        self._has_unknown_agents = False  # a statement names agents of which there are no events, as after a rewind
        self._has_total_decreased = False  # a statement was lower than the previous one
        # The runs that have used an unknown amount since the last statement.
        self._runs_with_unknown_tokens: set[UsageAccount] = set()
        self._runs_with_unknown_credits: set[UsageAccount] = set()
        self._run_compaction_credits = 0  # the sum of `UsageAccount.compaction_credits`
        self._unstated_compactions: Counter[UsageAccount] = Counter()  # credits since the last statement
        self._rewinds: list[_Rewind] = []  # the total lacks the usage of the turns that these removed
        self._unstated_rewinds: list[_Rewind] = []  # the next statement includes that usage
        self._unstated_rewind_at = 0.0
        self._run_sums = [0, 0, 0, 0]  # the sums of `UsageAccount.summed_values`

    @property
    def milli_premium(self) -> int:
        """The premium requests, in thousandths. All of them belong to the main agent."""
        return self._premium.value

    def add_call(
        self, account: UsageAccount, call: ModelCall, model: str | None, now: float, *, is_logged: bool
    ) -> None:
        """Add `call` to `account`, with `model` as its default model. `is_logged` is False for a live event."""
        tokens = call.input_tokens + call.output_tokens
        credits = int(call.copilot_usage.total_nano_aiu) if call.copilot_usage else 0
        premium = round(call.cost * 1000) if call.initiator == "user" and account is self.main_account else 0
        self.has_per_call_usage = True
        self.ledger.add_call(account, call.model or model, now, tokens, credits, premium)
        if is_logged:
            self.has_logged_calls = True
            account.tokens.logged_amount += tokens
            account.credits.logged_amount += credits
            self._tokens.logged_amount += tokens
            self._credits.logged_amount += credits
            self._premium.logged_amount += premium
        else:
            account.tokens.live_amount += tokens
            account.credits.live_amount += credits
            self._tokens.live_amount += tokens
            self._credits.live_amount += credits
            self._premium.live_amount += premium

    def add_compaction(self, account: UsageAccount, call: ModelCall, model: str | None, now: float) -> None:
        """Add the `call` that compacted the context of `account`. Copilot counts its credits, but not its tokens."""
        if call.copilot_usage:
            credits = int(call.copilot_usage.total_nano_aiu)
            account.credits.stated_amount += credits
            self._credits.stated_amount += credits
            self.ledger.add_call(account, model, now, 0, credits, 0)
            self._unstated_compactions[account] += credits
            if account is not self.main_account:
                account.compaction_credits += credits
                self._run_compaction_credits += credits

    def add_unmeasured_reply(self, account: UsageAccount, model: str | None, now: float) -> None:
        """Record a reply of `account` for which no call was reported."""
        self.ledger.add_reply(account, model, now)
        account.has_unknown_tokens = account.has_unknown_credits = self._has_unstated_replies = True
        if account is not self.main_account:
            self._runs_with_unknown_tokens.add(account)
            self._runs_with_unknown_credits.add(account)

    def add_reported_tokens(self, account: UsageAccount, parent: UsageAccount | None, tokens: int) -> None:
        """Apply the `tokens` on a run's end event. `parent` is the account of the run that spawned it, if any."""
        if not self.has_per_call_usage:
            self._runs_with_unknown_tokens.add(account)
            self._runs_with_unknown_credits.add(account)
        if parent and not account.reported_tokens:
            parent.children_tokens += tokens
            parent.unreported_child_count -= 1
        if self.version_traits.totals_include_children:
            if account.unreported_child_count:
                return
            tokens = max(0, tokens - account.children_tokens)
        if self._has_unstated_replies:  # otherwise the total already includes them
            added = max(0, tokens - max(account.reported_tokens, account.tokens.value))
            self._unstated_reported_tokens += added
            self._unstated_tokens_by_account[account] += added
            self._runs_with_unknown_tokens.discard(account)
        account.reported_tokens = tokens
        account.has_unknown_tokens = False

    def apply_statement(self, metrics: SessionMetrics, accounts: dict[str, UsageAccount]) -> None:
        """Apply the statement `metrics`. `accounts` has the known runs that it names, by Copilot's agent key."""
        if metrics.agent_metrics is not None and not self.version_traits.shutdown_counts_from_start:
            # A later version of Copilot has resumed the session, and it counts from the start.
            self._baseline, self._premium_baseline = UsageAmount(), 0
        models = metrics.model_metrics or {}
        if metrics.model_metrics is not None:
            by_model = {
                name: model_metrics.usage.input_tokens + model_metrics.usage.output_tokens
                for name, model_metrics in models.items()
            }
            self._apply_token_statement(_sum_tokens(metrics), by_model)
        self.apply_credit_statement(
            _sum_nano_credits(metrics),
            {name: int(model_metrics.total_nano_aiu) for name, model_metrics in models.items()},
        )
        costs = {name: round(model_metrics.requests.cost * 1000) for name, model_metrics in models.items()}
        premium_requests = metrics.total_premium_requests or metrics.total_premium_request_cost
        self.apply_premium_statement(premium_requests or (sum(costs.values()) / 1000 if models else None), costs)
        self._apply_agent_statements(metrics.agent_metrics or {}, accounts)
        if metrics.model_metrics is not None:
            self._unstated_rewinds.clear()

    def _apply_token_statement(self, tokens: int, by_model: dict[str, int]) -> None:
        previous = self._compute_total().tokens
        self._has_total_decreased |= self._tokens.apply_cumulative_statement(
            self._baseline.tokens + tokens, minimum=previous
        )
        self.ledger.apply_statement(TOKENS, tokens + self._tokens.omitted_amount, by_model)
        if not (self._runs_with_unknown_tokens or self._unstated_rewinds):
            self.main_account.tokens.stated_amount += max(0, self._tokens.value - previous)
        self._runs_with_unknown_tokens.clear()
        self._unstated_reported_tokens = 0
        self._unstated_tokens_by_account.clear()
        self._has_unstated_replies = False
        self.rewound_usage_included_until = self._unstated_rewind_at or self.rewound_usage_included_until

    def _apply_agent_statements(self, agent_metrics: dict[str, Metrics], accounts: dict[str, UsageAccount]) -> None:
        """Apply each agent's stated usage, and move the credits of a run's compactions from the main agent to it."""
        main_credits = int(_sum_nano_credits(agent_metrics.get(_MAIN_AGENT_KEY, Metrics())) or 0)
        # The statement cannot attribute more to the main agent than its total for that agent.
        is_attributed_to_main = _MAIN_AGENT_KEY not in agent_metrics or main_credits >= self._run_compaction_credits
        for key, metrics in agent_metrics.items():
            if not (account := self.main_account if key == _MAIN_AGENT_KEY else accounts.get(key)):
                self._has_unknown_agents = True
                continue
            tokens = account.omitted_tokens + _sum_tokens(metrics)
            credits = int(_sum_nano_credits(metrics) or 0)
            if account is self.main_account:
                credits -= self._run_compaction_credits if is_attributed_to_main else 0
            elif is_attributed_to_main and not (self.has_logged_calls and credits >= account.credits.value):
                credits += account.compaction_credits
            for counter, amount in ((account.tokens, tokens), (account.credits, credits)):
                if not self._has_total_decreased:  # usage has only moved between agents
                    counter.last_statement = 0
                counter.apply_cumulative_statement(amount)
            account.has_statement = True
            account.has_unknown_tokens = False
            account.has_unknown_credits = bool(account.omitted_tokens)

    def apply_credit_statement(self, nano_credits: float | None, by_model: dict[str, int]) -> None:
        """Apply a statement of `nano_credits`, unless it is None. `by_model` has the parts that name a model."""
        if nano_credits is None:
            return
        previous = self._credits.value
        self._has_total_decreased |= self._credits.apply_cumulative_statement(
            self._baseline.nano_credits + int(nano_credits)
        )
        by_model = {name: amount for name, amount in by_model.items() if amount}
        self.ledger.apply_statement(CREDITS, int(nano_credits) + self._credits.omitted_amount, by_model)
        if not (self._runs_with_unknown_credits or self._unstated_rewinds):
            self.main_account.credits.stated_amount += max(0, self._credits.value - previous)
        self._runs_with_unknown_credits.clear()
        self._unstated_compactions.clear()

    def apply_premium_statement(self, requests: float | None, by_model: dict[str, int]) -> None:
        """Apply a statement of premium `requests`, unless it is None. `by_model` is in thousandths."""
        # A checkpoint may state 0 although the models' costs are not 0.
        if requests is None or (not requests and self._premium.last_statement):
            return
        stated_amount = round(requests * 1000)
        self._premium.apply_cumulative_statement(self._premium_baseline + stated_amount)
        by_model = {name: amount for name, amount in by_model.items() if amount}
        self.ledger.apply_statement(PREMIUM, stated_amount + self._premium.omitted_amount, by_model)

    def start_session(self, version_traits: VersionTraits) -> None:
        """Start a session, whose statements count from zero. A joined log holds several sessions."""
        self.version_traits = version_traits
        self._reset_baseline()

    def record_fork(self) -> None:
        """Record that the events so far were copied from a parent session, which owns any usage that is omitted."""
        self._rewinds, self._unstated_rewinds = [], []
        if not self.version_traits.logs_usage_per_call:
            self._keep_unstated_usage()
            self._has_unstated_replies = self._has_lost_usage = False
        self._has_total_decreased = False

    def record_rewind(self, now: float) -> None:
        """Record a rewind at the timestamp `now`. Whether statements keep its usage depends on the version."""
        turn_segment = self.ledger.turn_segment
        start = max([turn_segment.started_at, *(rewind.end for rewind in (*self._rewinds, *self._unstated_rewinds))])
        rewinds = self._unstated_rewinds if self.version_traits.total_includes_rewound_turns else self._rewinds
        rewinds.append(_Rewind(turn_segment.session_id, start, now))
        if self.version_traits.total_includes_rewound_turns:
            self._unstated_rewind_at = now
        elif not self.version_traits.logs_usage_per_call:
            self._has_lost_usage = True
            self._keep_unstated_usage()

    def list_rewinds(self, session_id: str | None) -> list[tuple[float, float]]:
        """Return the start and the end of each interval with rewound turns whose usage the total lacks."""
        rewinds = (*self._rewinds, *self._unstated_rewinds)
        return [(rewind.start, rewind.end) for rewind in rewinds if rewind.session_id == session_id]

    def record_restart(self) -> None:
        """Record that a new Copilot process resumed the session. After a crash, unstated usage is lost."""
        if not self.version_traits.logs_usage_per_call:
            self._unstated_rewind_at = 0
            self._rewinds, self._unstated_rewinds = [*self._rewinds, *self._unstated_rewinds], []
            self._has_lost_usage |= self._has_unstated_replies
            self._keep_unstated_compactions()
            self.ledger.exclude_pending_replies(*MEASURES)

    def record_resume(self) -> None:
        """Record a resume. Before Copilot CLI 1.0.66, later statements then count from zero."""
        if not self.version_traits.shutdown_counts_from_start:
            self._reset_baseline()

    def _keep_unstated_usage(self) -> None:
        """Keep the known usage since the last statement: Copilot continues from that statement, and omits the rest."""
        self._keep_unstated_compactions()
        if self._has_unstated_replies:
            self._baseline = self._baseline._replace(tokens=self._baseline.tokens + self._unstated_reported_tokens)
            self._tokens.reset_to(self._compute_total().tokens)
            for account, tokens in self._unstated_tokens_by_account.items():
                account.omitted_tokens += tokens
            self._unstated_reported_tokens = 0
            self._unstated_tokens_by_account.clear()
            self.ledger.exclude_pending_replies(*MEASURES)

    def _keep_unstated_compactions(self) -> None:
        """Keep the credits of the compactions since the last statement, which later statements omit."""
        for account, credits in self._unstated_compactions.items():
            self._credits.omitted_amount += credits
            account.credits.omitted_amount += credits
            if account is not self.main_account:
                account.compaction_credits -= credits
                self._run_compaction_credits -= credits
        self._unstated_compactions.clear()

    def _reset_baseline(self) -> None:
        self._baseline, self._premium_baseline = self._compute_total(), self._premium.value
        self._tokens.omitted_amount = self._credits.omitted_amount = self._premium.omitted_amount = 0
        self._run_compaction_credits = 0
        self._unstated_compactions.clear()
        self.ledger.reset_baseline()

    def update_run_sums(self, account: UsageAccount) -> None:
        """Update the sums over all runs after the run's `account` has changed."""
        old_values = account.summed_values
        new_values = (*account.amount, account.has_unknown_tokens, account.has_unknown_credits)
        if new_values != old_values:
            account.summed_values = new_values
            changes = map(sub, new_values, old_values, strict=False)
            self._run_sums = list(map(add, self._run_sums, changes, strict=False))

    def get_breakdown(self) -> UsageBreakdown:
        """Return the session's usage. `update_run_sums` must have been called for each run that has changed."""
        run_tokens, run_credits, unknown_token_count, unknown_credit_count = self._run_sums
        stated_total = self._compute_total()
        # After a crash, the statements of an older version omit usage that the runs' own events still show.
        total = UsageAmount(max(stated_total.tokens, run_tokens), max(stated_total.nano_credits, run_credits))
        main_tokens = other_tokens = total.tokens - run_tokens
        main_credits = other_credits = total.nano_credits - run_credits
        known_main = self.main_account.amount
        if unknown_token_count or self._has_unknown_agents:
            main_tokens = min(other_tokens, known_main.tokens)
        if unknown_credit_count or self._has_unknown_agents:
            main_credits = min(other_credits, known_main.nano_credits)
        unattributed = UsageAmount(other_tokens - main_tokens, other_credits - main_credits)
        is_partial = (
            self._has_unstated_replies or self._has_lost_usage or self._has_total_decreased or total != stated_total
        )
        return UsageBreakdown(total, UsageAmount(main_tokens, main_credits), unattributed, is_partial)

    def _compute_total(self) -> UsageAmount:
        return UsageAmount(
            max(self._tokens.value, self._tokens.stated_amount + self._unstated_reported_tokens), self._credits.value
        )


def _sum_tokens(metrics: Metrics) -> int:
    return sum(model.usage.input_tokens + model.usage.output_tokens for model in (metrics.model_metrics or {}).values())


def _sum_nano_credits(metrics: Metrics) -> float | None:
    if metrics.total_nano_aiu is not None:
        return metrics.total_nano_aiu
    return sum(model.total_nano_aiu for model in (metrics.model_metrics or {}).values()) or None
