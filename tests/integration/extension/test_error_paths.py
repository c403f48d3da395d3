"""Runs the `*.test.mjs` files in this directory: the extension against a fake Copilot and a fake sidecar."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.support.environment import TIMEOUT_SECONDS
from tests.support.prerequisites import skip_or_fail_in_ci


def test_node_test_suite_passes():
    if not (node := shutil.which("node")):
        skip_or_fail_in_ci("Node is not installed")
    test_paths = sorted(Path(__file__).parent.glob("*.test.mjs"))
    command = [node, "--test", "--test-reporter=tap", *test_paths]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=4 * TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr
    # A file with no test in it counts as one that has passed.
    assert int(re.search(r"^# pass (\d+)", result.stdout, re.MULTILINE)[1]) > len(test_paths) > 0
