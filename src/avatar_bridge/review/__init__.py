"""A run's transcript and diffs, read from the log on demand, and the Markdown report of a session."""
