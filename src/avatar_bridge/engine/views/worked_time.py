"""The periods in which a run worked, which exclude the time that it waited for the user."""

from math import inf

from avatar_bridge.engine.state.run import Period, Run


def list_worked_periods(run: Run, *, since: float = 0) -> list[Period]:
    """Return the periods after `since` in which `run` was active and did not wait for the user, in order of time."""
    active_periods = sorted([*run.earlier_periods, Period(run.activated_at, run.last_active_at)])
    waits = sorted(
        [*run.wait_periods, *(Period(request.opened_at, inf) for request in run.pending_requests.values())],
        reverse=True,
    )
    worked_periods = []
    for start, end in active_periods:
        if not start:
            continue
        start = max(start, since)
        while waits and waits[-1].start < end:
            worked_periods.append(Period(start, waits[-1].start))
            start = max(start, waits[-1].end)
            if waits[-1].end > end:  # the wait may also cover the next period
                break
            waits.pop()
        worked_periods.append(Period(start, end))
    return [period for period in worked_periods if period.start < period.end]
