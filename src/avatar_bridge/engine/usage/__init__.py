"""Tokens, credits and premium requests: their totals, and their allocation to agents, models and times.

The package uses these terms:

- Measure: tokens, credits or premium requests. Credits are counted in billionths and premium requests in thousandths,
  as integers, so that parts add up exactly.
- Account: the usage of one run, or of the main agent.
- Call: one model call, with its own usage, model and timestamp. Live events report each call. Logs record each call
  only from Copilot CLI 1.0.102 on.
- Unmeasured reply: a reply of an agent for which no call was reported. It shows when usage occurred, but not how much.
- Statement: a cumulative total that Copilot emits at a shutdown, a checkpoint or a live check, sometimes by model and
  by agent. Usage is "unstated" until a statement includes it.
- Delta: the amount that a statement adds to the previous statement and the calls since. It is the usage of the
  unmeasured replies between the two statements.
- Segment: the part of one turn that ran in one project.
- Slot: a 15-minute interval. The history stores one row for each account, model, segment and slot.
- Estimate: a delta that is spread evenly over its unmeasured replies. Its sum is exact, but its timestamps are not.

`totals` computes how much each account has used. `ledger` records the calls, unmeasured replies and deltas.
`allocation` combines the two to compute when, and with which model, each amount was used.
"""
