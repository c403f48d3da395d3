"""The sidecar's address file, and the client for its link port.

`status` imports this module and little else, so keep its imports cheap.
"""

import hmac
import json
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.files import write_atomically
lazy from avatar_bridge.common.processes import get_pid, is_running, is_suspended  # psutil is slow to import

HOST = "127.0.0.1"
REPLY_TIMEOUT_SECONDS = 2
_MAX_REPLY_BYTES = 64 * 2**20


class SidecarNotRunningError(BridgeError):
    """No sidecar that knows the link key listens at the saved address."""

    def __init__(self) -> None:
        super().__init__("the sidecar is not running")


class Address(NamedTuple):
    """The content of the private file `sidecar.json`. The field names are its keys, which other versions read too.

    The file remains after the sidecar exits, so that the next sidecar can use the same port.
    """

    port: int  # of the page and its socket
    token: str  # authenticates viewers
    link_port: int  # for extensions and commands; see `extension/protocol.py`
    link_key: str  # authenticates both ends on `link_port`
    process: str  # the sidecar's process tag
    installed: float  # version 0.2.0 replaces a sidecar if this precedes its own installation time
    terminals: list[str]  # the tags of the processes that have displayed the token
    codes: Sequence[str] = ()  # hashes of the unused codes in those terminals' links
    keys: Sequence[str] = ()  # hashes of the unlocked pages' keys

    def save(self) -> None:
        """Write the address file. Raises OSError."""
        write_atomically(get_address_path(), json.dumps(self._asdict()).encode())


def get_address_path() -> Path:
    """Return the path of the address file."""
    return get_runtime_directory() / "sidecar.json"


def load_address() -> Address | None:
    """Return the saved address, or None if the file is missing or invalid. Its sidecar may have exited."""
    with suppress(OSError, ValueError, TypeError):
        return Address(**json.loads(get_address_path().read_bytes()))
    return None


def build_page_url(port: int, fragment: str) -> str:
    """Return the URL of the page on `port`, with the options in `fragment`."""
    return f"http://{HOST}:{port}/#{fragment}"


def compute_proof(secret: str, role: str, nonce: str) -> str:
    """Return an HMAC of `role` and `nonce`, which proves knowledge of `secret` without revealing it."""
    return hmac.new(secret.encode(), f"{role} {nonce}".encode(errors="replace"), "sha256").hexdigest()


@contextmanager
def connect_to_sidecar(
    hello: dict[str, object], *, reply_timeout_seconds: float = REPLY_TIMEOUT_SECONDS
) -> Iterator[tuple[Address, Any, socket.socket]]:
    """Authenticate the sidecar and send it `hello`. Yield its address, its reply and the open connection.

    Raises SidecarNotRunningError, or BridgeError if the sidecar runs but does not reply in time.
    """
    if not (address := load_address()):
        raise SidecarNotRunningError
    if sys.platform == "win32" and not is_running(address.process):  # Windows takes seconds to refuse a closed port
        raise SidecarNotRunningError
    with socket.socket() as connection, connection.makefile("rwb") as stream:

        def exchange_message(message: dict[str, object]) -> Any:
            connection.sendall(json.dumps(message).encode() + b"\n")
            return json.loads(stream.readline(_MAX_REPLY_BYTES))

        try:
            connection.settimeout(REPLY_TIMEOUT_SECONDS)
            connection.connect((HOST, address.link_port))
            nonce = os.urandom(16).hex()
            greeting = exchange_message({"nonce": nonce})
            if not hmac.compare_digest(greeting["proof"], compute_proof(address.link_key, "sidecar", nonce)):
                raise SidecarNotRunningError
            connection.settimeout(reply_timeout_seconds)
            reply = exchange_message({**hello, "proof": compute_proof(address.link_key, "caller", greeting["nonce"])})
        except TimeoutError:
            raise _build_timeout_error(address) from None
        except OSError, ValueError, TypeError, KeyError:
            raise SidecarNotRunningError from None
        yield address, reply, connection


def _build_timeout_error(address: Address) -> BridgeError:
    if not is_running(address.process):
        return SidecarNotRunningError()
    pid = get_pid(address.process)
    if is_suspended(pid):
        return BridgeError(f"the sidecar, process {pid}, is suspended; resume it with `kill -CONT {pid}`")
    return BridgeError(f"the sidecar, process {pid}, does not answer; terminate it, and it is started again")
