"""Fixtures for tests that run the real Copilot CLI. A `conftest.py` imports them to make them available."""

import os
import shutil

import pytest

from tests.support.lab.copilot import Lab, find_copilot_executable
from tests.support.prerequisites import skip_or_fail_in_ci


@pytest.fixture
def create_lab(environment):
    """Provide a function that takes a model script and options for `avatar-bridge install`, and returns a `Lab`."""
    if not find_copilot_executable():
        skip_or_fail_in_ci("Copilot CLI is not installed; `make test` installs it with npm")

    def create_lab(script, *install_options):
        lab = Lab(environment, script)
        environment.run_command("install", *install_options)
        return lab

    return create_lab


@pytest.fixture
def require_bash_tool():
    """Skip the test on Windows."""
    if os.name == "nt":
        pytest.skip("the script calls the bash tool, and Copilot on Windows has PowerShell instead")


@pytest.fixture
def require_tmux():
    """Skip the test unless tmux is installed. In CI, a missing tmux fails it, except on Windows."""
    if os.name == "nt":
        pytest.skip("Windows has no tmux")
    if not shutil.which("tmux"):
        skip_or_fail_in_ci("tmux is not installed")
