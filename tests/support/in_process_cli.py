"""An isolated environment whose short commands run in the test's process, which saves starting Python for each."""

import io
import logging
import os
import sqlite3
import subprocess
import time
from contextlib import ExitStack, chdir, closing, redirect_stderr, redirect_stdout
from unittest.mock import patch

from avatar_bridge.cli.main import main
from tests.support.environment import IsolatedEnvironment

_IN_PROCESS_COMMANDS = ("cards", "history", "messages", "rename", "send", "team")


class InProcessEnvironment(IsolatedEnvironment):
    """Runs the commands in `_IN_PROCESS_COMMANDS` by calling `main`, and all others in a subprocess."""

    def run_command(self, *args, cwd=None, status=0):
        """Run a command, assert its exit `status` unless that is None, and return a `CompletedProcess`."""
        if args[0] not in _IN_PROCESS_COMMANDS:
            return super().run_command(*args, cwd=cwd, status=status)
        arguments = [str(argument) for argument in args]
        stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
        stderr = io.StringIO()
        with ExitStack() as stack:
            _isolate_process_state(stack, self.env)
            with chdir(cwd or self.project), redirect_stdout(stdout), redirect_stderr(stderr):
                try:
                    exit_status = main(arguments)
                except SystemExit as error:
                    exit_status = error.code
        stdout.seek(0)
        result = subprocess.CompletedProcess(arguments, exit_status, stdout.read(), stderr.getvalue())
        assert status in (None, exit_status), result.stdout + result.stderr
        return result


def _isolate_process_state(stack, variables):
    """Until `stack` exits, use only the environment `variables`. Then release what a process releases as it exits."""
    reload_time_zone = getattr(time, "tzset", lambda: None)  # Windows has no tzset
    stack.callback(reload_time_zone)
    stack.enter_context(patch.dict(os.environ, variables, clear=True))
    reload_time_zone()
    for target in ("gc.freeze", "gc.set_threshold", "gc.disable"):
        stack.enter_context(patch(target, lambda *args, **options: None))
    stack.enter_context(patch.object(logging.getLogger(), "handlers", []))  # `main` adds one only if there is none
    connect = sqlite3.connect

    def connect_until_exit(*args, **options):
        return stack.enter_context(closing(connect(*args, **options)))

    stack.enter_context(patch("sqlite3.connect", connect_until_exit))
