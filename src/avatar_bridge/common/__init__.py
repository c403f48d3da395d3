"""Utilities that know nothing of Copilot or Squad: errors, ids, text, time, files, git and processes."""
