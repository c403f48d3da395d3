"""Size limits, tested at their real size under memory and CPU limits."""

import sys

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.builders import encode_recent_events, make_run
from tests.support.environment import COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
RESOURCE_LIMITED_COMMAND = ["sh", "-c", 'ulimit -d 300000 -t 10; exec "$@"', "sh", *COMMAND]


def test_oversized_line_is_skipped_and_later_events_are_read(environment):
    server = environment.start_server("serve", command=RESOURCE_LIMITED_COMMAND)
    for _ in range(400):
        server.feed(b"x" * 2**20)
    server.feed(b"\n" + encode_recent_events(*make_run("a", "aouda")))
    server.connect_client().wait_until_shown(("Aouda", "working"))
    assert "line 1 is longer than 64 MiB" in server.shut_down()


def test_oversized_team_file_is_skipped_with_a_notice(environment):
    with (environment.project / ".squad/casting/registry.json").open("wb") as file:
        file.truncate(2**30)
    server = environment.start_server("serve", command=RESOURCE_LIMITED_COMMAND)
    server.feed(encode_recent_events(*make_run("a", "aouda")))
    [notice] = server.connect_client().wait_until_shown(("Aouda", "working")).session["notices"]
    assert "registry.json is larger than 4 MiB" in notice


def test_oversized_request_closes_only_its_own_connection(environment):
    server = environment.start_server("serve", command=RESOURCE_LIMITED_COMMAND)
    oversized_client, other_client = server.connect_client(), server.connect_client()
    with pytest.raises(ConnectionClosed):
        oversized_client.send_request("send", text="x" * 2**26)
    assert "tracks" in other_client.send_request("timeline")
