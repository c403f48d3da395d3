"""The sidecar that all of a user's terminals share: its address, its link port, and its shutdown."""

import asyncio
import logging
import secrets
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.processes import get_own_process_tag, get_process_tag, is_running
from avatar_bridge.common.version import VERSION
from avatar_bridge.copilot.events import SUBSCRIBED_TAGS
from avatar_bridge.copilot.home import get_sessions_directory
from avatar_bridge.copilot.logs import CHUNK_BYTES
from avatar_bridge.extension.protocol import Hello
from avatar_bridge.hub.hub import Hub
from avatar_bridge.hub.terminals import prompt_in_directory
from avatar_bridge.schema.protocol import LogEntry
from avatar_bridge.server.auth import TokenAuthenticator, generate_secret
from avatar_bridge.server.browser import format_url_message
from avatar_bridge.server.client import Address, build_page_url, compute_proof, load_address
from avatar_bridge.server.crash_reports import load_crashed_sessions, save_crashed_sessions
from avatar_bridge.server.launcher import get_installation_time
from avatar_bridge.server.manifest import Manifest, read_manifest
from avatar_bridge.server.routes import ViewerServer
from avatar_bridge.server.runner import create_listener
from avatar_bridge.server.unlocking import UnlockRegistry
from avatar_bridge.sources.discovery import Discovery
from avatar_bridge.sources.extension import ExtensionSource
from avatar_bridge.storage.database import StoreError
from avatar_bridge.storage.messages.delivery import mark_in_flight_unknown

logger = logging.getLogger(__name__)

_HANDSHAKE_TIMEOUT_SECONDS = 10
_SHUTDOWN_CHECK_INTERVAL_SECONDS = 5
_NEVER_REPLACED = sys.float_info.max  # as `Address.installed`: later than any installation of version 0.2.0


class Sidecar:
    """The shared server. Create it only while holding the instance lock. Raises BridgeError if it cannot listen.

    `installed_at` is the installation time of this code. The sidecar exits after `idle_timeout_seconds`
    without a client or a viewer.
    """

    def __init__(self, installed_at: float, idle_timeout_seconds: float) -> None:
        self._discovery = Discovery(set())
        self._hub = Hub(self._discovery, is_shared_sidecar=True)
        self._hub.session_list.restore_crashed_sessions(load_crashed_sessions())
        self._idle_timeout_seconds = idle_timeout_seconds
        self._client_count = 0
        self._last_used_at = time.monotonic()
        self._link_listener = create_listener()
        previous_address = load_address()
        self._page_listener, token, terminals = _create_page_listener(previous_address)
        self._authenticator = TokenAuthenticator(token)
        self._address = Address(
            port=self._page_listener.getsockname()[1],
            token=token,
            link_port=self._link_listener.getsockname()[1],
            link_key=generate_secret(),
            process=get_own_process_tag(),
            installed=_NEVER_REPLACED,
            terminals=terminals,
        )
        self._manifest = Manifest(get_own_process_tag(), VERSION, installed_at, sys.executable, [])
        if previous_address and previous_address.token == token:  # unlock codes and keys are valid as long as the token
            self._address = self._address._replace(codes=previous_address.codes, keys=previous_address.keys)
            for copilot_home in read_manifest(previous_address).copilot_homes:  # open pages keep their sessions too
                self._add_copilot_home(copilot_home)
        self._unlock_registry = UnlockRegistry(
            self._address.codes,
            self._address.keys,
            lambda codes, keys: self._save_address(self._address._replace(codes=codes, keys=keys)),
        )

    async def run(self) -> None:
        """Serve until the sidecar is unused, upgraded or uninstalled. Raises OSError if the address cannot be saved."""
        self._manifest.save()  # first, so that no client finds the address without it
        self._address.save()
        routes = ViewerServer(self._hub, self._authenticator, "identity", self._unlock_registry)
        async with self._hub.run_services(), routes.serve_connections(self._page_listener):
            cleanup = asyncio.ensure_future(self._hub.store.write(mark_in_flight_unknown))
            server = await asyncio.start_server(self._handle_connection, sock=self._link_listener, limit=CHUNK_BYTES)
            try:
                with suppress(StoreError):
                    await cleanup
                logger.info("sidecar.exiting %s", await self._wait_for_shutdown())
            finally:
                server.close()
                save_crashed_sessions(self._list_crashed_sessions())

    def _list_crashed_sessions(self) -> list[LogEntry]:
        return self._hub.session_list.list_crashed_sessions(self._discovery.logs)

    async def _wait_for_shutdown(self) -> str:
        """Wait until the sidecar must exit, and return the reason for the log."""
        installed_at = self._manifest.installed_at
        while True:
            await asyncio.sleep(min(self._get_remaining_idle_seconds(), _SHUTDOWN_CHECK_INTERVAL_SECONDS))
            if self._client_count or self._hub.viewers:
                self._last_used_at = time.monotonic()
            elif self._get_remaining_idle_seconds() <= 0:
                return "idle"
            if not (saved_address := load_address()) or saved_address.link_key != self._address.link_key:
                return "address file removed or replaced"
            # An installer may still be writing, so the files must be unchanged since the previous check.
            previous_installed_at = installed_at
            installed_at = get_installation_time()
            if installed_at == previous_installed_at and installed_at != self._manifest.installed_at:
                return "upgraded" if installed_at else "uninstalled"

    def _get_remaining_idle_seconds(self) -> float:
        return max(self._last_used_at, self._hub.last_viewer_left_at) + self._idle_timeout_seconds - time.monotonic()

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection to the link port until it closes."""
        try:
            with suppress(OSError, ValueError, KeyError, asyncio.CancelledError):
                async with asyncio.timeout(_HANDSHAKE_TIMEOUT_SECONDS):
                    hello = await self._authenticate_client(reader, writer)
                if hello.type == "status":  # not counted: a shell prompt that polls must not keep the sidecar running
                    await self._hub.wait_until_loaded()
                    live_sessions = self._hub.session_list.list_live_sessions()
                    _write_message(writer, {"logs": live_sessions, "crashed": self._list_crashed_sessions()})
                    return
                self._client_count += 1
                try:
                    await self._serve_client(hello, reader, writer)
                finally:
                    self._client_count -= 1
                    self._last_used_at = time.monotonic()
        finally:
            writer.close()

    async def _authenticate_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Hello:
        """Run the handshake, and return the client's `Hello`. Raises ValueError or KeyError if it fails."""
        link_key = self._address.link_key
        nonce = generate_secret()
        client_nonce = msgspec.json.decode(await reader.readline(), type=dict[str, str])["nonce"]
        _write_message(writer, {"proof": compute_proof(link_key, "sidecar", client_nonce), "nonce": nonce})
        hello = msgspec.json.decode(await reader.readline(), type=Hello)
        if not secrets.compare_digest(hello.proof.encode(), compute_proof(link_key, "caller", nonce).encode()):
            raise ValueError("`proof` does not match the link key")
        return hello

    async def _serve_client(self, hello: Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = self._address.port
        if hello.copilot_home:
            self._add_copilot_home(hello.copilot_home)
        if hello.type in ("terminal", "hold"):
            self._register_token_holder(hello.pid)
        if hello.type == "terminal":
            url = build_page_url(port, f"token={self._authenticator.token}&terminal={hello.pid}")
            link_message = format_url_message(url, hello.is_over_ssh)
            _write_message(writer, {"type": "welcome", "types": SUBSCRIBED_TAGS, "link": link_message})
            extension = ExtensionSource(hello, reader, writer)
            extension.on_unlock_code = self._unlock_registry.add_code
            await self._hub.sessions.attach_extension(extension)
        elif hello.type == "approvals":
            await self._hub.approvers.serve_approver(ExtensionSource(hello, reader, writer))
        elif hello.type == "prompt":
            await self._hub.wait_until_loaded()
            _write_message(writer, await prompt_in_directory(self._hub.sessions, Path(hello.directory), hello.text))
        elif hello.type == "ticket":
            ticket = self._authenticator.issue_ticket()
            _write_message(writer, {"url": build_page_url(port, f"ticket={ticket}&terminal={hello.pid}")})
        else:
            _write_message(writer, {})
            if hello.type == "hold":
                await reader.read(1)  # returns when the client disconnects

    def _add_copilot_home(self, copilot_home: str) -> None:
        """Serve the sessions in `copilot_home`. Only clients name homes: the default one is not implied."""
        self._discovery.add_sessions_directory(get_sessions_directory(Path(copilot_home)))
        if copilot_home not in self._manifest.copilot_homes:
            self._manifest.copilot_homes.append(copilot_home)
            with suppress(OSError):  # at worst the home is missing after a restart, until a client names it again
                self._manifest.save()

    def _register_token_holder(self, pid: int) -> None:
        """Record that the process `pid` displays the token, so that a restart keeps the token while it runs."""
        if (tag := get_process_tag(pid)) and tag not in self._address.terminals:
            self._save_address(self._address._replace(terminals=[*filter(is_running, self._address.terminals), tag]))

    def _save_address(self, address: Address) -> None:
        self._address = address
        with suppress(OSError):  # at worst the link changes after a restart, or a page is locked again
            address.save()


def _create_page_listener(previous_address: Address | None) -> tuple[socket.socket, str, list[str]]:
    """Return the page's listener, the token, and the tags of the running processes that display the token.

    The previous port is reused if it is free. The previous token is then reused if a process still displays it.
    """
    if previous_address:
        with suppress(BridgeError):
            terminals = list(filter(is_running, previous_address.terminals))
            token = previous_address.token if terminals else generate_secret()
            return create_listener(previous_address.port), token, terminals
    return create_listener(), generate_secret(), []


def _write_message(writer: asyncio.StreamWriter, message: dict[str, object]) -> None:
    writer.write(msgspec.json.encode(message) + b"\n")
