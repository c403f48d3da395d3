"""Run the real Copilot CLI in an `IsolatedEnvironment`, in prompt mode or in a terminal."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.environment import REPOSITORY, wait_until
from tests.support.lab import model

CACHE_DIRECTORY = REPOSITORY / "node_modules/.cache"  # the CLI unpacks itself here, once
OFFLINE_VARIABLES = {
    "XDG_CACHE_HOME": str(CACHE_DIRECTORY),
    "LOCALAPPDATA": str(CACHE_DIRECTORY),
    "COPILOT_OFFLINE": "true",
    "COPILOT_AUTO_UPDATE": "false",
}
KEY_RETRY_SECONDS = 5


def find_copilot_executable():
    """Return the path of the CLI that npm installed, or None."""
    return next(REPOSITORY.glob("node_modules/@github/copilot-*-*/copilot*"), None)


def unpack_copilot():
    """Start the CLI once, so that it unpacks itself into `CACHE_DIRECTORY`."""
    subprocess.run(
        [find_copilot_executable(), "--help"],
        env=os.environ | OFFLINE_VARIABLES,
        input=b"",
        capture_output=True,
        check=True,
    )


class Lab:
    """Starts the scripted model, and configures the CLI to use it.

    `requests` holds the request bodies that the model has received. See `model.py` for the format of `script`.
    """

    def __init__(self, environment, script):
        self.environment = environment
        self.requests = []
        self._gates = {}
        server = model.start_server(script, environment.project.as_posix(), self.requests, self.get_gate)
        environment.callback(server.server_close)
        environment.callback(server.shutdown)
        environment.callback(lambda: [gate.set() for gate in self._gates.values()])
        if shutil.which("git"):
            subprocess.run(["git", "init", "-q", "-b", "main"], cwd=environment.project, check=True)
        environment.copilot_home.mkdir(exist_ok=True)
        (environment.copilot_home / "settings.json").write_text('{"experimental": true}')
        (environment.copilot_home / "config.json").write_text(json.dumps({"trustedFolders": [str(environment.home)]}))
        self.env = environment.env | {
            "TERM": "xterm-256color",
            **OFFLINE_VARIABLES,
            "COPILOT_MODEL": "gpt-4.1",
            "COPILOT_PROVIDER_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
        }
        self.command = [str(find_copilot_executable()), "--experimental", "--agent", "squad"]

    def get_gate(self, name):
        """Return the event that blocks each script step with the gate `name`. Set it to let the model reply."""
        return self._gates.setdefault(name, threading.Event())

    def has_gate(self, name):
        """Return whether a conversation has reached the gate `name`, or the test has opened it."""
        return name in self._gates

    def count_requests_with(self, text):
        """Return the highest number of occurrences of `text` in the user messages of one model request."""
        return max(
            json.dumps([message for message in request["messages"] if message["role"] == "user"]).count(text)
            for request in self.requests
        )

    def start_headless(self, prompt="Go. [[root]]", *options):
        """Start the CLI in prompt mode, with all permissions, and return its process."""
        null_streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [*self.command, *options, "--yolo", "-p", prompt]
        process = subprocess.Popen(command, env=self.env, cwd=self.environment.project, **null_streams)
        self.environment.callback(process.wait)
        self.environment.callback(kill_process_tree, psutil.Process(process.pid))
        return process

    def open_terminal(self, *options, cwd=None):
        """Start the interactive CLI with `options`, and return its `Terminal`."""
        return Terminal(self, options, cwd or self.environment.project)


def list_process_tree(process):
    """Return `process` and its descendants, or an empty list if it has exited."""
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def kill_process_tree(process):
    """Kill `process` and its descendants."""
    for descendant in list_process_tree(process):
        with suppress(psutil.NoSuchProcess):
            descendant.kill()


class Terminal:
    """The interactive CLI, in a tmux server of its own."""

    def __init__(self, lab, options, cwd):
        socket_directory = tempfile.mkdtemp()  # a socket's path must be short
        lab.environment.callback(shutil.rmtree, socket_directory)
        self._tmux_command = ["tmux", "-S", str(Path(socket_directory, "tmux")), "-f", "/dev/null"]
        self._env = lab.env
        command = "exec " + shlex.join([*lab.command, *options])
        self._run_tmux("new-session", "-d", "-x", "220", "-y", "60", "-c", str(cwd), command)
        self.process = psutil.Process(int(self._run_tmux("display", "-p", "#{pane_pid}")))
        lab.environment.callback(kill_process_tree, self.process)

    def _run_tmux(self, *args):
        return subprocess.run(
            [*self._tmux_command, *args], env=self._env, capture_output=True, text=True, check=True
        ).stdout

    @property
    def screen(self):
        """The visible text of the terminal."""
        return self._run_tmux("capture-pane", "-p", "-J")

    def find_styled_line(self, text):
        """Return the first line that contains `text`, with its escape sequences, or None."""
        return next((line for line in self._run_tmux("capture-pane", "-p", "-e").splitlines() if text in line), None)

    def wait_until_shown(self, pattern):
        """Wait until the regex `pattern` matches the screen, and return the match."""
        return wait_until(lambda: re.search(pattern, self.screen), lambda: f"for {pattern} in\n{self.screen}")

    def get_page_url(self):
        """Wait until the extension prints the page's URL, and return it without the unlock code."""
        return self.wait_until_shown(r"http://127\.0\.0\.1:\d+/#token=[\w-]+&terminal=\d+")[0]

    def get_unlock_url(self):
        """Wait until the extension prints the page's URL, and return it with the unlock code."""
        return self.wait_until_shown(r"http://127\.0\.0\.1:\d+/#token=[\w-]+&terminal=\d+&code=\w{20}")[0]

    def press_key(self, key):
        """Press `key`, named as in tmux's `send-keys`."""
        self._run_tmux("send-keys", key)

    def type_text(self, text):
        """Type `text` literally."""
        self._run_tmux("send-keys", "-l", text)

    @property
    def draft(self):
        """The text in the prompt's input box, or None while a dialog hides it."""
        input_box = re.search(r"^─+ *\n❯(.*)\n─+", self.screen, re.MULTILINE)
        return input_box and input_box[1].strip()

    def submit_prompt(self, text):
        """Type `text` into the empty input box, and press Enter until the CLI accepts it."""
        wait_until(lambda: self.draft == "", lambda: f"for an empty prompt in\n{self.screen}")
        self.type_text(text)
        wait_until(lambda: self._draft_starts_with(text), lambda: f"for {text} in\n{self.screen}")
        self.press_until("Enter", lambda: not self._draft_starts_with(text))

    def press_until(self, key, condition):
        """Press `key` until `condition` is true. The CLI drops a key that arrives while its screen changes."""
        next_press_time = 0

        def is_done():
            nonlocal next_press_time
            if next_press_time and condition():
                return True
            if time.monotonic() > next_press_time:
                self.press_key(key)
                next_press_time = time.monotonic() + KEY_RETRY_SECONDS
            return False

        wait_until(is_done, lambda: f"for {key} to act on\n{self.screen}")

    def _draft_starts_with(self, text):
        return (self.draft or "").startswith(text)
