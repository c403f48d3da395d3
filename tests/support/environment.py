"""An isolated home directory and sample project, in which a test runs `avatar-bridge` as a user would."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support.socket_client import SocketClient

REPOSITORY = Path(__file__).parents[2]
FIXTURES = REPOSITORY / "tests/fixtures"
RECORDINGS = sorted(FIXTURES.glob("recordings/*/*.jsonl.gz"))
COMMAND = [sys.executable, "-m", "avatar_bridge"]
TIMEOUT_SECONDS = 30

_INHERITED_VARIABLES = ("PATH", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP")


def read_recording(name, directory="recordings"):
    """Return the content of the recording `name`, such as "1.0.102/fanout.log", from `directory` in the fixtures."""
    return gzip.decompress((FIXTURES / f"{directory}/{name}.jsonl.gz").read_bytes())


def get_recording_name(path):
    """Return the name that `read_recording` takes for the file `path`."""
    return f"{path.parent.name}/{path.name.removesuffix('.jsonl.gz')}"


def wait_until(condition, explain=lambda: ""):
    """Poll `condition` and return its first true value. After `TIMEOUT_SECONDS`, fail with the text of `explain()`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting {explain()}"
        time.sleep(0.02)
    return value


def has_exited(process):
    """Return whether the psutil `process` has exited and released its sockets."""
    with suppress(psutil.NoSuchProcess):
        # A process reads as a zombie while its other threads still hold its sockets.
        return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)
    return True


def kill_process(process):
    """Kill the psutil `process`, and wait until it has exited."""
    with suppress(psutil.NoSuchProcess):
        process.kill()
    wait_until(lambda: has_exited(process))


def create_sample_project(project):
    """Create a repository with the sample team in the directory `project`, and return its path."""
    shutil.copytree(FIXTURES / "project", project, dirs_exist_ok=True)
    shutil.copytree(REPOSITORY / "squad", project / ".squad")
    (project / ".git").mkdir()
    return project


class ServerProcess:
    """A running command that serves the page, such as `serve` or `watch`. `url` comes from its ready line."""

    def __init__(self, process, stack):
        self.process = process
        self._stack = stack
        ready_message = json.loads(process.stdout.readline() or "null")
        assert ready_message, process.stderr.read()
        self.url = ready_message["url"]

    def feed(self, lines):
        """Write the JSON Lines `lines` to the process's standard input."""
        self.process.stdin.write(lines)
        self.process.stdin.flush()

    def connect_client(self, **options):
        """Return a `SocketClient` of this server, which closes with the environment."""
        return self._stack.enter_context(SocketClient(self.url, **options))

    def shut_down(self):
        """Close standard input, assert that the process exits with status 0, and return its standard error."""
        warnings = self.process.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
        assert self.process.returncode == 0, warnings
        return warnings


class IsolatedEnvironment(ExitStack):
    """A home directory with a sample project. On exit, it ends the processes and sockets that it started."""

    def __init__(self, home, *, project="nautilus", encoding="utf-8"):
        """`encoding` is that of the commands' pipes. Any other than UTF-8 must be the system's own."""
        super().__init__()
        self.encoding = encoding
        self.home = home.resolve()
        self.project = create_sample_project(self.home / project)
        self.team_file = self.project / ".squad/team.md"
        self.copilot_home = self.home / ".copilot"
        self.data_directory = self.home / "bridge-data"
        self.store_path = self.data_directory / "store.sqlite3"
        self.env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ} | {
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "COPILOT_HOME": str(self.copilot_home),
            "AVATAR_BRIDGE_HOME": str(self.data_directory),
            "LANG": "C.UTF-8",
            "PYTHONUTF8": str(int(encoding == "utf-8")),
        }
        self.callback(lambda: [kill_process(sidecar) for sidecar in self.list_sidecars()])

    def list_sidecars(self):
        """Return the sidecars that use this data directory. They are detached, so they are not child processes."""
        sidecars = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                command = process.cmdline()
                is_sidecar = command[-2:] == ["avatar_bridge", "sidecar"] or "--linger" in command
                if is_sidecar and process.environ().get("AVATAR_BRIDGE_HOME") == str(self.data_directory):
                    sidecars.append(process)
        # On Windows, a venv's python.exe only launches the real one.
        launcher_pids = set()
        for process in sidecars:
            with suppress(psutil.Error):
                launcher_pids.add(process.ppid())
        return [process for process in sidecars if process.pid not in launcher_pids]

    def wait_for_sidecar(self):
        """Wait until exactly one sidecar runs, and return its process."""
        return wait_until(lambda: len(sidecars := self.list_sidecars()) == 1 and sidecars[0])

    def get_page_url(self, cwd=None):
        """Return the page's URL for the project `cwd`. This starts the sidecar if necessary."""
        return self.run_command("open", "--print", cwd=cwd).stdout.strip()

    def connect_client(self, url=None, **options):
        """Return a `SocketClient` for `url`, by default the sidecar's page. It closes with the environment."""
        return self.enter_context(SocketClient(url or self.get_page_url(), **options))

    @property
    def sidecar_log(self):
        """The text of the sidecar's log file."""
        return (self.data_directory / "log/sidecar.log").read_text(encoding="utf-8")

    def run_command(self, *args, cwd=None, status=0, encoding=None):
        """Run `avatar-bridge` with `args`, and return the result.

        Assert that it prints no traceback and, unless `status` is None, that it exits with `status`.
        """
        result = subprocess.run(
            [*COMMAND, *map(str, args)],
            env=self.env,
            cwd=cwd or self.project,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            encoding=encoding or self.encoding,
            timeout=2 * TIMEOUT_SECONDS,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def run_json(self, *args, cwd=None):
        """Run a command with `--json`, and return its parsed output."""
        return json.loads(self.run_command(*args, "--json", cwd=cwd).stdout)

    def get_member_uuids(self, cwd=None):
        """Return the UUID of each active member, by display name."""
        members = self.run_json("team", cwd=cwd)["members"]
        return {member["displayName"]: member["agentUuid"] for member in members if member["status"] == "active"}

    def start_server(self, *args, command=COMMAND):
        """Start a command that serves the page, and return it once it is ready."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*command, *map(str, args)], env=self.env, cwd=self.project, **pipes)
        self.enter_context(process)
        self.callback(process.kill)
        return ServerProcess(process, self)

    def write_log(self, content, session="session"):
        """Write `content` as Copilot's event log of `session`, and return its path."""
        log_path = self.copilot_home / "session-state" / session / "events.jsonl"
        log_path.parent.mkdir(parents=True, exist_ok=True)
        log_path.write_bytes(content)
        return log_path

    def write_recording(self, name):
        """Write the recording `name` as a log of this environment's project, and return its path."""
        project_path = json.dumps(str(self.project))[1:-1]
        return self.write_log(read_recording(name).replace(b"/home/dev/nautilus", project_path.encode()))

    def edit_team(self, old, new):
        """Replace the text `old` with `new` in `team.md`."""
        text = self.team_file.read_text(encoding="utf-8")
        assert old in text
        self.team_file.write_text(text.replace(old, new), encoding="utf-8")
