"""Indexing: reading Copilot's changed logs into the history."""
