"""Measurement functions and inputs that the rows share."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tests.support.builders import encode_recent_events, make_run, make_tool_completed, make_tool_started
from tests.support.environment import IsolatedEnvironment, read_recording
from tests.support.generators.large_log import SESSION_ID, generate_repeated_fanout

ResultLines = Iterator[str]
TURNS_IN_100_MB = 1400

BASELINE_PARSE_SCRIPT = "import orjson, sys\nfor line in open(sys.argv[1], 'rb'): orjson.loads(line)"
# A child inherits its parent's peak memory, so a small intermediate process starts the command.
_PEAK_MEMORY_SCRIPT = """import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)[2].ru_maxrss)"""


def measure_seconds(job: Callable[[], object]) -> float:
    """Return the wall time of `job`."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure_medians(*jobs: Callable[[], float], round_count: int = 5) -> list[float]:
    """Return the median of the seconds that each of `jobs` returns. They alternate, so noise affects all equally."""
    return [
        statistics.median(times) for times in zip(*([job() for job in jobs] for _ in range(round_count)), strict=True)
    ]


def make_command_timer(environment: IsolatedEnvironment, *command: object) -> Callable[[], float]:
    """Return a function that runs `command` and returns its wall time."""
    options = {"env": environment.env, "cwd": environment.project, "stdout": subprocess.DEVNULL, "check": True}
    return lambda: measure_seconds(lambda: subprocess.run(list(map(str, command)), **options))


def measure_peak_memory(environment: IsolatedEnvironment, *command: object) -> str:
    """Run `command`, and return its formatted peak resident memory."""
    launcher = [sys.executable, "-S", "-c", _PEAK_MEMORY_SCRIPT, *map(str, command)]
    return f"{int(subprocess.check_output(launcher, env=environment.env)) / 1024:.0f} MiB"


def read_memory(pid: int, field: str = "VmHWM") -> str:
    """Return the formatted `field` of /proc/PID/status: VmHWM is the peak resident memory, VmRSS the current."""
    return f"{int(re.findall(rf'{field}:.*?([0-9]+)', Path(f'/proc/{pid}/status').read_text())[0]) / 1024:.1f} MiB"


def read_cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads of `pid`."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure_cpu_share(pid: int, seconds: float = 10) -> str:
    """Return the formatted share of a core that `pid` uses during the next `seconds`."""
    before = read_cpu_seconds(pid)
    time.sleep(seconds)
    return f"{(read_cpu_seconds(pid) - before) / seconds:.2%} of a core"


def format_ms(seconds: float) -> str:
    """Format `seconds` in milliseconds."""
    return f"{seconds * 1000:.2f} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"


def format_comparison(label: str, actual: float, baseline_name: str, baseline: float) -> str:
    """Format the durations `actual` and `baseline`, and their ratio."""
    return f"{label}: {format_ms(actual)}; {baseline_name}: {format_ms(baseline)}; {actual / baseline:.2f}x"


def format_median_and_max(durations: list[float]) -> str:
    """Format the median and the maximum of `durations`, which are in seconds."""
    return f"median {format_ms(statistics.median(durations))}, at worst {format_ms(max(durations))}"


def get_percentile(values: Iterable[float], fraction: float) -> float:
    """Return the value that `fraction` of `values` do not exceed."""
    ordered = sorted(values)
    return ordered[int(fraction * (len(ordered) - 1))]


def write_large_log(environment: IsolatedEnvironment, turn_count: int = TURNS_IN_100_MB) -> Path:
    """Write a log of `turns` turns, by default 100 MB, and return its path."""
    log = environment.write_log(b"", SESSION_ID)
    with log.open("wb") as file:
        file.writelines(generate_repeated_fanout(turn_count, environment.project))
    return log


def encode_twenty_runs() -> bytes:
    """Return the JSON Lines that start 20 runs."""
    return encode_recent_events(
        *(event for index in range(20) for event in make_run(str(index), f"worker-{index}", f"Survey area {index}"))
    )


def encode_tool_events(count: int, first_index: int = 0, *, is_minimal: bool = False) -> list[bytes]:
    """Return `count` lines that start and end tool calls in the 20 runs. Each line changes a card.

    They have all the fields of a recorded `view` call or, if `is_minimal`, only those that the product reads.
    """
    recorded = [json.loads(line) for line in read_recording("1.0.102/fleet.log").splitlines()]
    start = next(event for event in recorded if event["data"].get("toolName") == "view")
    end = next(event for event in reversed(recorded) if event["data"].get("toolCallId") == start["data"]["toolCallId"])
    lines = []
    for index in range(first_index, first_index + count):
        run_id, call_id = str(index % 20), f"call-{index // 40}-{index % 20}"
        minimal, recorded_event = (
            (make_tool_completed(run_id, call_id), end)
            if index // 20 % 2
            else (make_tool_started(run_id, call_id, "view", path=f"src/{index}.py"), start)
        )
        lines.append(
            encode_recent_events(
                minimal if is_minimal else recorded_event | minimal | {"data": recorded_event["data"] | minimal["data"]}
            )
        )
    return lines


def write_old_sessions(environment: IsolatedEnvironment) -> None:
    """Write 1,000 logs that were last modified during the past week."""
    content = read_recording("1.0.102/fanout.log")
    for index in range(1000):
        os.utime(
            environment.write_log(content, f"old-{index}"),
            (modified_at := time.time() - 7200 - 500 * index, modified_at),
        )
