"""Fixtures for the tests of the history."""

from contextlib import closing

import pytest

from avatar_bridge.storage.database import Store
from tests.support.in_process_cli import InProcessEnvironment


@pytest.fixture
def environment(tmp_path):
    """An isolated environment that runs short commands in this process."""
    with InProcessEnvironment(tmp_path) as environment:
        yield environment


@pytest.fixture
def query_groups(environment):
    """A function that returns one measure by group key, after checking that the groups add up to the total."""

    def query_groups(by, *options, measure="tokens", cwd=None):
        result = environment.run_json("history", "--by", by, *options, cwd=cwd)
        for name in ("runs", "tokens", "credits", "premiumRequests"):
            for rows in (result["groups"], result["agents"]):
                assert sum(row[name] or 0 for row in rows) == pytest.approx(result["total"][name] or 0)
        return {group["key"]: group[measure] for group in result["groups"]}

    return query_groups


@pytest.fixture
def db(tmp_path):
    """A write transaction on a new store."""
    with closing(Store(tmp_path / "history.sqlite3")) as store, store.write_transaction() as connection:
        yield connection
