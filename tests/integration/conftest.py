"""A few integration tests check a command against the real Copilot CLI."""

from tests.support.lab.fixtures import create_lab  # noqa: F401
