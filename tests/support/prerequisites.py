"""What happens to a test when a program that it needs is not installed."""

import os

import pytest


def skip_or_fail_in_ci(reason):
    """Skip the current test with `reason`. In CI, where every program must be installed, fail it instead."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
