"""Query Copilot's own state of a session, through a test extension that shares no code with the product."""

import json
import shutil
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil

from tests.support.environment import TIMEOUT_SECONDS, has_exited, wait_until


class ProbeInstaller:
    """Installs the probe extension. Copilot starts one instance of it for each session that it opens."""

    def __init__(self, environment):
        self._directory = environment.copilot_home / "extensions/probe"
        self._directory.mkdir(parents=True)
        shutil.copy(Path(__file__).with_suffix(".mjs"), self._directory / "extension.mjs")

    def wait_for_probe(self):
        """Wait for an instance that has not been returned yet, and return its `Probe`."""
        address_path = wait_until(lambda: next(self._directory.glob("*.json"), None), lambda: "for the probe to start")
        address = json.loads(address_path.read_text())
        address_path.unlink()
        return Probe(address_path.stem, **address)


class Probe:
    """A client of the probe extension in one session."""

    def __init__(self, session_id, port, pid):
        self.session_id = session_id
        self._port = port
        self._process = psutil.Process(pid)

    @property
    def has_exited(self):
        """Whether the extension's process has exited."""
        return has_exited(self._process)

    def call_rpc(self, method, **params):
        """Call the session's RPC `method`, such as "tasks.list", and return its result."""
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST", "/", json.dumps({"method": method, "params": params}))
            response = json.load(connection.getresponse())
        assert "error" not in response, f"{method}: {response['error']}"
        return response.get("result")

    def get_events(self, *types):
        """Return the events of `types`: the history at the probe's start, and all live events since."""
        return self.call_rpc("events", types=types)

    def get_last_stored_event(self):
        """Return the last event that Copilot must write to its log."""
        return self.call_rpc("lastStored")
