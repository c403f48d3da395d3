"""The mutable state of one session. `session.py` lists its parts.

A timestamp is a Unix time in seconds, or 0 if unknown. An event index counts the applied events from 1; it is used
wherever order matters, because the system clock can be set back.
"""
