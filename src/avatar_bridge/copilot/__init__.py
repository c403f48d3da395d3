"""What is specific to Copilot CLI: its events, logs, tools, requests and session files."""
