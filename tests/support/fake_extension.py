"""A fake of the Copilot extension, so that a test controls each message on the link to a sidecar process."""

import json
import os
import queue
import socket
import threading
import time
from contextlib import suppress

from avatar_bridge.server.client import compute_proof
from tests.support.builders import encode_recent_events, make_event
from tests.support.environment import TIMEOUT_SECONDS, kill_process


class FakeExtension:
    """Starts the sidecar, connects as the terminal of `session`, and sends the JSON Lines `history`.

    If `is_caught_up`, it then reports the end of the history, and `viewer` is a client that has loaded the session. It
    replies to pings by itself.
    """

    def __init__(
        self, environment, history, session="session", *, pid=None, directory=None, is_caught_up=True, has_user=True
    ):
        self._environment = environment
        self._send_lock = threading.Lock()
        environment.run_command("start")
        address = json.loads((environment.data_directory / "run/sidecar.json").read_bytes())
        self._socket = environment.enter_context(socket.create_connection(("127.0.0.1", address["link_port"])))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        messages = map(json.loads, self._socket.makefile("rb"))
        self._send_message({"nonce": "n"})
        hello = {"type": "terminal", "pid": pid or os.getpid(), "sessionId": session, "shownAt": time.time()}
        hello["hasPerson"] = has_user
        self.log = environment.copilot_home / "session-state" / session / "events.jsonl"
        hello |= {"folder": str(directory or environment.project), "log": str(self.log)}
        self._send_message(hello | {"proof": compute_proof(address["link_key"], "caller", next(messages)["nonce"])})
        self.url = next(messages)["link"].split()[-1]
        self._commands = queue.SimpleQueue()
        threading.Thread(target=self._read_commands, args=[messages], daemon=True).start()
        self.feed(history)
        if is_caught_up:
            self.feed(encode_recent_events(make_event("bridge.caught_up")))
            self.viewer = environment.connect_client(self.url, log=session).wait_until_loaded()

    def feed(self, lines):
        """Send the JSON Lines `lines` to the sidecar."""
        with self._send_lock:
            self._socket.sendall(lines)

    def receive_command(self):
        """Return the sidecar's next command other than a ping. Raises queue.Empty on timeout."""
        return self._commands.get(timeout=TIMEOUT_SECONDS)

    def send_reply(self, command, **reply_fields):
        """Send the reply to `command`."""
        self.feed(encode_recent_events(make_event("bridge.reply", requestId=command["requestId"], **reply_fields)))

    def disconnect(self):
        """Close the link, as when Copilot exits."""
        self._socket.shutdown(socket.SHUT_RDWR)

    def kill_sidecar(self):
        """Kill the sidecar, and wait until it has exited."""
        kill_process(self._environment.wait_for_sidecar())

    def _send_message(self, message):
        self.feed(json.dumps(message).encode() + b"\n")

    def _read_commands(self, messages):
        with suppress(OSError, ValueError):
            for message in messages:
                if message.get("type") == "ping":
                    self.send_reply(message, ok=True)
                elif "requestId" in message:
                    self._commands.put(message)
