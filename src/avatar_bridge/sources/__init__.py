"""The sources of a session's events (extension, log, stdin, replay), and the discovery of logs."""
