"""Run the rows named on the command line, or all rows."""

import compileall
import platform
import sys
import tempfile
from pathlib import Path

import psutil

from bench import commands, history, host, long_life, page, sidecar
from tests.support.environment import REPOSITORY, IsolatedEnvironment

ROWS = {
    row.__name__.removeprefix("measure_"): row
    for module in (sidecar, commands, history, page, host, long_life)
    for row in module.ROWS
}

if unknown := set(sys.argv[1:]) - set(ROWS):
    sys.exit(f"unknown rows: {', '.join(unknown)}; expected any of {', '.join(ROWS)}")
compileall.compile_dir(REPOSITORY / "src", quiet=1)  # as an installer does
print(f"{platform.platform()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or ROWS:
    with tempfile.TemporaryDirectory() as directory, IsolatedEnvironment(Path(directory)) as environment:
        environment.run_command("team")
        for line in ROWS[name](environment):
            print(f"{name:16}{line}", flush=True)
