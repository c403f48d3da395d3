"""Fixtures for all tests. Those that need Copilot CLI or a browser are in the directories that use them."""

import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support.environment import IsolatedEnvironment
from tests.support.prerequisites import skip_or_fail_in_ci

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_home_directories(tmp_path, monkeypatch):
    """Point the data directory and Copilot's home at `tmp_path`, so that no test touches the real ones."""
    monkeypatch.setenv("AVATAR_BRIDGE_HOME", str(tmp_path / "bridge-data"))
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path / ".copilot"))
    monkeypatch.delenv("COPILOT_AGENT_SESSION_ID", raising=False)


@pytest.fixture
def environment(tmp_path):
    """Provide an `IsolatedEnvironment` in `tmp_path`. Its processes are killed after the test."""
    with IsolatedEnvironment(tmp_path) as environment:
        yield environment


@pytest.fixture
def require_git():
    """Skip the test, or fail it in CI, unless git is installed."""
    if not shutil.which("git"):
        skip_or_fail_in_ci("git is not installed")
