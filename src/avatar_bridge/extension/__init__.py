"""The extension that Copilot runs, and its installer."""
