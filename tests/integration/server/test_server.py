"""The limits and the input validation of a server process."""

from urllib.parse import urlsplit

import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.builders import encode_recent_events, make_run
from tests.support.http_client import send_get_request
from tests.support.socket_client import build_socket_url


@pytest.fixture
def server(environment):
    return environment.start_server("serve")


def list_sockets(server):
    launcher = psutil.Process(server.process.pid)  # on Windows, only a launcher
    return [connection for process in (launcher, *launcher.children()) for connection in process.net_connections()]


def test_server_listens_on_loopback_only(server):
    assert {connection.laddr.ip for connection in list_sockets(server) if connection.laddr} == {"127.0.0.1"}


@pytest.mark.parametrize("query", ["", "token=", "token=wrong", "token=%C3%A9%00"])
def test_socket_and_ping_require_the_token(server, query):
    assert (
        send_get_request(urlsplit(server.url).port, f"/ws?{query}")[0]
        == send_get_request(urlsplit(server.url).port, f"/ping?{query}")[0]
        == 403
    )


@pytest.mark.parametrize("origin", ["http://example.test", "null", "http://127.0.0.1:1"])
def test_foreign_origin_is_refused(server, origin):
    with pytest.raises(InvalidStatus, match="403"):
        connect(build_socket_url(server.url), origin=origin, proxy=None)


@pytest.mark.parametrize(
    ("host", "expected_status"), [("example.test", 403), ("127.0.0.1.example.test", 403), ("localhost:9000", 200)]
)
def test_host_must_be_loopback_with_any_port(server, host, expected_status):
    assert send_get_request(urlsplit(server.url).port, "/", Host=host)[0] == expected_status


def test_only_page_files_are_served_and_they_contain_no_token(server):
    status, body = send_get_request(urlsplit(server.url).port, "/", Cookie="other=" + "x" * 20_000)
    assert status == 200 and server.url.partition("=")[2] not in body
    assert {
        send_get_request(urlsplit(server.url).port, path)[0]
        for path in ("/../errors.py", "/%2e%2e/errors.py", "/wire.d.ts")
    } == {404}


def test_invalid_or_oversized_request_is_refused_and_connection_stays_open(server):
    viewer = server.connect_client()
    assert "bad request" in viewer.send_request("unknownType")["error"]
    assert "256 KiB" in viewer.send_request("send", to="Aouda", text="x" * 300_000)["error"]
    assert "Captain Nemo" in viewer.send_request("send", to="Nobody", text="x")["error"]
    assert viewer.send_request("timeline", id=7)["id"] == 7


def test_refusal_has_the_id_of_its_request(server):
    viewer = server.connect_client()
    for text in ("x" * 70_000, "x" * 300_000, "\ud800", float("nan"), None):
        reply = viewer.send_request("send", to="Aouda", text=text, id=7)
        assert (reply["id"], "error" in reply) == (7, True)
    assert viewer.send_request("unknownType", id="\ud800")["id"] == "\ud800"
    for message in ("{", "[]", "7", '{"id": [7]}', "[" * 200_000, b"\xff"):
        viewer.socket.send(message)
        assert viewer.wait_until(lambda: viewer.replies).replies.pop()["id"] is None


def test_a_message_of_the_maximum_length_fits_with_the_longest_escapes(server):
    assert "messageId" in server.connect_client().send_request("send", to="Aouda", text="🐙" * 16_000)


def test_the_65th_viewer_is_refused_and_the_64_are_served(server):
    viewers = [server.connect_client() for _ in range(64)]
    with pytest.raises(InvalidStatus, match="503"):
        server.connect_client()
    server.feed(encode_recent_events(*make_run("a", "aouda")))
    for viewer in viewers:
        viewer.wait_until_shown(("Aouda", "working"))
