"""The history of sessions, runs and usage: writing it from session records, and querying it."""
