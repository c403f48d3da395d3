from contextlib import closing

import pytest

from avatar_bridge.storage.agents.agent_store import load_team
from avatar_bridge.storage.database import Store
from tests.support.environment import create_sample_project


@pytest.fixture
def create_team(tmp_path):
    """Return a function that creates a sample project, and returns its team with the members' UUIDs."""
    with closing(Store()) as store:
        yield lambda name: load_team(create_sample_project(tmp_path.resolve() / name), store)


@pytest.fixture
def team(create_team):
    return create_team("nautilus")
