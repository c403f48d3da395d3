"""A sidecar that runs in the test's event loop and starts in milliseconds, with fake extensions and pages."""

import asyncio
import json
import os
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import create_private_directory
from avatar_bridge.server import routes
from avatar_bridge.server.auth import hash_secret
from avatar_bridge.server.client import HOST, build_page_url, compute_proof, load_address
from avatar_bridge.server.launcher import get_installation_time
from avatar_bridge.server.sidecar import Sidecar
from tests.support.builders import encode_recent_events, make_event
from tests.support.environment import TIMEOUT_SECONDS, create_sample_project
from tests.support.socket_client import ClientState, build_socket_url


async def wait_until(condition):
    """Poll `condition` and return its first true value. Raises TimeoutError after `TIMEOUT_SECONDS`."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (value := condition()):
            await asyncio.sleep(0.002)
    return value


@asynccontextmanager
async def run_sidecar(directory):
    """Run a sidecar, with a sample project under `directory`, and yield it as an `InProcessSidecar`."""
    routes._import_validation_module.cache_clear()  # it belongs to an earlier test's loop
    async with InProcessSidecar() as sidecar:
        sidecar.project = (directory / "nautilus").resolve()
        if not sidecar.project.exists():
            create_sample_project(sidecar.project)
        create_private_directory(get_runtime_directory())
        previous_address = load_address()
        sidecar.start_task(Sidecar(get_installation_time(), TIMEOUT_SECONDS).run())
        sidecar.address = await wait_until(lambda: (address := load_address()) != previous_address and address)
        await (await sidecar.connect_link("visit", copilotHome=os.environ["COPILOT_HOME"])).receive_message()
        yield sidecar


class InProcessSidecar(AsyncExitStack):
    """Opens connections to the sidecar, and closes them on exit. `run_sidecar` sets `project` and `address`."""

    def start_task(self, coroutine):
        """Run `coroutine` as a task that is cancelled on exit."""
        task = asyncio.create_task(coroutine)

        async def cancel_task():
            task.cancel()
            with suppress(asyncio.CancelledError, ConnectionClosed):
                await task

        self.push_async_callback(cancel_task)

    def get_socket_url(self, **query):
        """Return the WebSocket URL, with the token and `query`."""
        return build_socket_url(build_page_url(self.address.port, f"token={self.address.token}"), **query)

    async def connect_link(self, message_type, *, key=None, role="caller", **hello):
        """Connect to the link port, send a hello of `message_type`, and return the `LinkClient`.

        `key` and `role` are the inputs of the proof.
        """
        reader, writer = await asyncio.open_connection(HOST, self.address.link_port)
        self.callback(writer.close)
        link = LinkClient(reader, writer)
        link.send_message({"nonce": "n"})
        nonce = (await link.receive_message())["nonce"]
        link.send_message(
            {
                "type": message_type,
                "pid": os.getpid(),
                "proof": compute_proof(key or self.address.link_key, role, nonce),
            }
            | hello
        )
        return link

    async def open_terminal(self, *history, session="session"):
        """Return a fake extension that has sent `history`. Its `page` is a client that has loaded its session."""
        log_path = str(self.project.parent / session / "events.jsonl")
        link = await self.connect_link(
            "terminal", sessionId=session, folder=str(self.project), log=log_path, shownAt=time.time()
        )
        assert (await link.receive_message())["type"] == "welcome"
        link.feed(*history, make_event("bridge.caught_up"))
        link.page = page = await self.connect_client(log=session)
        await wait_until(
            lambda: (
                page.session["loading"] is None and (member_uuids := page.member_uuids) and all(member_uuids.values())
            )
        )
        return link

    async def connect_client(self, agent=None, **query):
        """Return a WebSocket client that has its first snapshot. `agent` is sent as the X-Agent-Id header."""
        headers = {"X-Agent-Id": agent} if agent else {}
        connection = connect(self.get_socket_url(cards="instance", **query), additional_headers=headers, proxy=None)
        page = AsyncSocketClient(await self.enter_async_context(connection))
        self.start_task(page.listen())
        await wait_until(lambda: page.session)
        return page


class LinkClient:
    """The client's end of a link connection, as the extension or a command holds it."""

    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    def send_message(self, message):
        """Send `message` as one line of JSON."""
        self._writer.write(json.dumps(message).encode() + b"\n")

    def feed(self, *events):
        """Send `events` with the current time."""
        self._writer.write(encode_recent_events(*events))

    async def receive_message(self):
        """Return the next message, or None once the sidecar has closed the connection."""
        return json.loads(await asyncio.wait_for(self._reader.readline(), TIMEOUT_SECONDS) or "null")

    async def acknowledge_command(self, **reply_fields):
        """Reply to the next command other than a ping, by default with success, and return that command."""
        while "requestId" not in (command := await self.receive_message()) or command["type"] == "ping":
            if command["type"] == "ping":
                self.feed(make_event("bridge.reply", requestId=command["requestId"], ok=True))
        self.feed(make_event("bridge.reply", requestId=command.pop("requestId"), **({"ok": True} | reply_fields)))
        return command

    async def unlock(self):
        """Unlock `page` with a code, and return the key that it receives."""
        show_code_task = asyncio.create_task(self.page.send_request("showCode"))
        self.feed(make_event("bridge.code", digest=hash_secret("CODE"), typed=True))
        assert await self.acknowledge_command() == {"type": "showCode"}
        await show_code_task
        return (await self.page.send_request("unlock", code="CODE"))["key"]


class AsyncSocketClient(ClientState):
    """A WebSocket client for asyncio tests."""

    def __init__(self, socket):
        super().__init__()
        self.socket = socket

    @property
    def member_uuids(self):
        """The UUID of each member, by display name."""
        return {member["displayName"]: member["agentUuid"] for member in self.session["members"]}

    async def listen(self):
        """Apply each message until the socket closes."""
        async for message in self.socket:
            self.apply_message(message)

    async def send_request(self, message_type, **fields):
        """Send a request, and return its reply."""
        await self.socket.send(json.dumps({"type": message_type, **fields}))
        return (await wait_until(lambda: self.replies)).pop()
