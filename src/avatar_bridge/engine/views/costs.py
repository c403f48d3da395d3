"""Each agent's usage in some or all of a session's turns."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.usage.ledger import UsageAccount, UsageAmount
from avatar_bridge.engine.views.labels import get_display_name
from avatar_bridge.engine.views.session_records import build_usage_entries


class Costs(NamedTuple):
    """The usage of the runs, of the main agent, and the remainder that belongs to no known agent."""

    runs: dict[str, UsageAmount]  # summed by display name
    main: UsageAmount
    unattributed: UsageAmount
    is_partial: bool  # Copilot has not yet stated all of the usage

    @property
    def total(self) -> UsageAmount:
        """The sum of all parts."""
        return _sum_amounts([*self.runs.values(), self.main, self.unattributed])


def compute_costs(state: SessionState, turn_numbers: Collection[int]) -> Costs:
    """Return the usage during the turns with `turn_numbers`, which count from 1."""
    breakdown = state.usage.get_breakdown()
    unattributed_account = UsageAccount()
    amounts = {run.account: run.account.amount for run in state.runs.by_id.values()}
    amounts |= {state.main_agent.account: breakdown.main, unattributed_account: breakdown.unattributed}
    if len(turn_numbers) < len(state.turns.all):
        turn_starts = [turn.started_at for turn in state.turns.all]
        entries = build_usage_entries(state, unattributed_account)
        for account in amounts:
            amounts[account] = _sum_amounts(
                UsageAmount(entry.tokens, entry.nano_credits)
                for session_entries in entries[account].values()
                for entry in session_entries
                if max(1, bisect_right(turn_starts, entry.turn_segment.started_at)) in turn_numbers
            )
    amounts_by_name: dict[str, list[UsageAmount]] = defaultdict(list)
    for run in state.runs.by_id.values():
        amounts_by_name[get_display_name(run, state)].append(amounts[run.account])
    return Costs(
        runs={name: _sum_amounts(run_amounts) for name, run_amounts in amounts_by_name.items()},
        main=amounts[state.main_agent.account],
        unattributed=amounts[unattributed_account],
        is_partial=breakdown.is_partial,
    )


def _sum_amounts(amounts: Iterable[UsageAmount]) -> UsageAmount:
    return UsageAmount(*map(sum, zip(*amounts, strict=True)))
