"""Derives cards, timelines and records from the session state, and caches the run groups."""
