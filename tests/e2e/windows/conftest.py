import os

import pytest

from tests.support.environment import IsolatedEnvironment


@pytest.fixture
def environment(tmp_path):
    """Provide Windows defaults: pipes use a legacy code page, and paths have spaces and accents."""
    if os.name != "nt":
        pytest.skip("needs Windows; `make test-windows` runs it under Wine")
    with IsolatedEnvironment(tmp_path / "Zoë Müller", project="mon café", encoding="cp1252") as environment:
        yield environment
