"""Reduces Copilot's events to session state, and derives views from it. Nothing here does I/O or reads a clock.

`stage.py` is the entry point. `reducer.py` passes each event to a function in `handlers/`, which updates `state/`.
`views/` derives cards, timelines and records from that state. `usage/` counts tokens and credits.
"""
