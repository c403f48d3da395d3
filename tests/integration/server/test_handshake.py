"""The server's side of the page's handshake."""

import asyncio
import json
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from avatar_bridge.server.client import HOST, compute_proof
from tests.support.http_client import send_get_request
from tests.support.in_process_sidecar import run_sidecar


async def get_instance_id(sidecar):
    _, body = await asyncio.to_thread(send_get_request, sidecar.address.port, "/instance")
    return body


async def run_handshake(sidecar, secret, *, instance_id=None, query="home=1"):
    """Return the verified confirmation, if any, and then the type of the next message or else the close code."""
    instance_id = instance_id or await get_instance_id(sidecar)
    async with connect(f"ws://{HOST}:{sidecar.address.port}/ws?handshake=1&{query}", proxy=None) as socket:
        transcript = f"{instance_id} {json.loads(await socket.recv())['nonce']} n"
        await socket.send(
            json.dumps({"type": "authenticate", "nonce": "n", "proof": compute_proof(secret, "page", transcript)})
        )
        confirmation = None
        with suppress(ConnectionClosed):
            confirmation = json.loads(await socket.recv())
            assert confirmation["proof"] == compute_proof(secret, "server", transcript)
            return confirmation, json.loads(await socket.recv())["type"]
        return confirmation, socket.close_code


async def test_the_close_code_states_the_refusal(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        assert await run_handshake(sidecar, "wrong") == (None, 4403)
        for query, expected in [("home=1", "snapshot"), ("log=none", 4404), ("cards=all", 4400)]:
            confirmation, outcome = await run_handshake(sidecar, sidecar.address.token, query=query)
            assert (outcome, "token" in confirmation) == (expected, False)


async def test_a_ticket_is_exchanged_for_the_token_once(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        url = (await (await sidecar.connect_link("ticket")).receive_message())["url"]
        assert sidecar.address.token not in url
        [ticket] = parse_qs(urlsplit(url).fragment)["ticket"]
        assert (await run_handshake(sidecar, ticket))[0]["token"] == sidecar.address.token
        assert await run_handshake(sidecar, ticket) == (None, 4403)


async def test_a_handshake_that_began_before_a_restart_fails(tmp_path):
    async with run_sidecar(tmp_path) as first:
        await first.open_terminal()
        instance_id = await get_instance_id(first)
    async with run_sidecar(tmp_path) as second:
        assert second.address.token == first.address.token
        assert await run_handshake(second, first.address.token, instance_id=instance_id) == (None, 4403)


@pytest.mark.parametrize("message", ['{"type": "timeline"}', "{", b"\xff", '{"type": "authenticate", "nonce": 1}'])
async def test_a_request_before_the_handshake_gets_no_data(tmp_path, message):
    async with (
        run_sidecar(tmp_path) as sidecar,
        connect(f"ws://{HOST}:{sidecar.address.port}/ws?handshake=1", proxy=None) as socket,
    ):
        await socket.recv()
        await socket.send(message)
        with pytest.raises(ConnectionClosed, match="4403"):
            await socket.recv()
