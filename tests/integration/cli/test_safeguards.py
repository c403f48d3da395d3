"""Input that commands reject, and files that they must not modify."""

import shutil

import pytest

from tests.support.environment import FIXTURES


def test_demo_does_not_migrate_the_store(environment):
    environment.data_directory.mkdir()
    expected_content = shutil.copy(FIXTURES / "store-format-1.sqlite3", environment.store_path).read_bytes()
    client = environment.start_server("demo", "--speed", 20).connect_client()
    client.wait_until(lambda: client.find_card("Scribe"))
    assert "error" in client.send_request("history")
    assert environment.store_path.read_bytes() == expected_content


def test_usage_error_replaces_control_characters(environment):
    error = environment.run_command("team", "\x1b]0;title\x07", status=2).stderr
    assert "]0;title" in error and not set(error) & set("\x1b\x07")


@pytest.mark.parametrize("command", [["report"], ["history", "--import"]])
def test_log_without_events_is_rejected(environment, command):
    assert "no events" in environment.run_command(*command, environment.write_log(b""), status=1).stderr
