"""A reconnecting page gives no secret to another process that holds the port."""

import json
import queue
import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.environment import TIMEOUT_SECONDS, wait_until
from tests.support.fake_extension import FakeExtension
from tests.support.web import register_url_code


@contextmanager
def run_mock_server(port, respond):
    """Hold `port`, and pass each socket to `respond`. Yield the received requests, and each socket's messages."""
    requests, socket_transcripts = [], queue.SimpleQueue()

    def route_request(connection, request):
        requests.append(f"{request.path} {request.headers}")
        return None if request.path.startswith("/ws") else connection.respond(HTTPStatus.OK, "ok")

    def handle_socket(connection):
        messages = []
        with suppress(ConnectionClosed):
            respond(connection, messages)
            messages.extend(connection)
        socket_transcripts.put(messages)

    with serve(handle_socket, "127.0.0.1", port, process_request=route_request) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield requests, socket_transcripts


def reflect_proof(connection, messages):
    connection.send(json.dumps({"type": "challenge", "nonce": "n"}))
    messages.append(connection.recv())
    connection.send(json.dumps(json.loads(messages[0]) | {"type": "authenticated", "maxRequestBytes": 9999}))
    connection.send(json.dumps({"type": "snapshot"}))


def skip_challenge(connection, _):
    connection.send(json.dumps({"type": "authenticated", "maxRequestBytes": 9999}))
    connection.send(json.dumps({"type": "snapshot"}))


@pytest.mark.parametrize("respond", [reflect_proof, skip_challenge])
def test_unverified_server_receives_neither_token_nor_key(environment, page, respond):
    register_url_code(extension := FakeExtension(environment, b""), "CODE")
    page.goto(f"{extension.url}&code=CODE")
    key, url = wait_until(lambda: page.evaluate("localStorage.getItem('key')")), urlsplit(extension.url)
    [token] = parse_qs(url.fragment)["token"]
    extension.kill_sidecar()
    with run_mock_server(url.port, respond) as (requests, socket_transcripts):
        messages = [message for _ in range(2) for message in socket_transcripts.get(timeout=TIMEOUT_SECONDS)]
        expect(page.locator("#connection-status")).not_to_have_text("Live")
        assert {json.loads(message)["type"] for message in messages} <= {"authenticate"}
        assert [secret for secret in (token, key) if secret in str([requests, messages])] == []
