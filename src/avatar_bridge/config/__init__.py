"""The user's `config.toml`: its types, and reading, editing and watching it."""
