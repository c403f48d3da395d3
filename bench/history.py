"""The rows for the history. If `CCUSAGE` is the path of that program, it is timed too, with no network."""

import os
import sys
import time

from bench.measure import (
    ResultLines,
    encode_tool_events,
    encode_twenty_runs,
    format_comparison,
    format_median_and_max,
    format_ms,
    make_command_timer,
    measure_medians,
    measure_peak_memory,
    measure_seconds,
)
from tests.support.environment import COMMAND, IsolatedEnvironment, create_sample_project
from tests.support.fake_extension import FakeExtension
from tests.support.generators.many_sessions import write_sessions

_BY_DAY_ARGUMENTS = ("history", "--all", "--by", "day", "--json")
_BASELINE_PARSE_SCRIPT = """import glob, orjson, sys
for log in glob.glob(sys.argv[1] + '/session-state/*/events.jsonl'):
    for line in open(log, 'rb'): orjson.loads(line)"""


def _create_projects(environment: IsolatedEnvironment) -> list:
    return [
        environment.project,
        *(create_sample_project(environment.home / f"project-{number}") for number in range(4)),
    ]


def measure_history(environment: IsolatedEnvironment) -> ResultLines:
    """The import of 1,000 sessions, and queries on them."""
    tokens, run_count = write_sessions(environment, 1000, projects=_create_projects(environment))
    size = sum(log.stat().st_size for log in environment.copilot_home.glob("*/*/events.jsonl"))

    def measure_first_import() -> float:
        environment.store_path.unlink()
        return make_command_timer(environment, *COMMAND, "history", "--all")()

    actual, baseline = measure_medians(
        measure_first_import,
        make_command_timer(environment, sys.executable, "-c", _BASELINE_PARSE_SCRIPT, environment.copilot_home),
        round_count=3,
    )
    assert environment.run_json("history", "--all")["total"]["tokens"] == tokens
    environment.store_path.unlink()
    peak = measure_peak_memory(environment, *COMMAND, "history", "--all")
    yield format_comparison(
        f"the first time, {size / 1e6:.0f} MB, {run_count:,} runs, peak {peak}", actual, "bare orjson pass", baseline
    )
    if ccusage := os.environ.get("CCUSAGE"):
        ccusage_command = ("unshare", "-rn", ccusage, "copilot", "daily", "--offline", "--json")
        actual, baseline = measure_medians(
            make_command_timer(environment, "unshare", "-rn", *COMMAND, *_BY_DAY_ARGUMENTS),
            make_command_timer(environment, *ccusage_command),
            round_count=11,
        )
        yield format_comparison("--all --by day --json", actual, "ccusage", baseline)
    for options in (
        _BY_DAY_ARGUMENTS,
        ("history",),
        ("history", "--all", "--search", "gauge"),
        ("report", "--since", "3d"),
    ):
        actual, baseline = measure_medians(
            make_command_timer(environment, *COMMAND, *options),
            make_command_timer(environment, sys.executable, "-c", ""),
        )
        yield format_comparison(" ".join(options), actual, "bare Python", baseline)
    yield from _measure_page_requests(environment)
    yield _measure_latency_during_import(environment)


def measure_history_tenfold(environment: IsolatedEnvironment) -> ResultLines:
    """Queries on 10,000 sessions."""
    write_sessions(environment, 10_000, days=720, result_lines=1, projects=_create_projects(environment))
    environment.run_command("history", "--all")
    [median] = measure_medians(make_command_timer(environment, *COMMAND, *_BY_DAY_ARGUMENTS))
    yield f"--all --by day --json: {format_ms(median)}"
    yield from _measure_page_requests(environment)


def _measure_page_requests(environment: IsolatedEnvironment) -> ResultLines:
    viewer = environment.connect_client(home=1)
    viewer.send_request("timeline")
    requests = {
        "30 days, as it opens": {"since": time.time() - 30 * 86400},
        "all time": {},
        "all time, one project, by model": {"by": "model", "project": str(environment.project)},
        "one member": {"agentUuid": environment.get_member_uuids()["Aouda"]},
    }
    for name, request in requests.items():
        [median] = measure_medians(
            lambda request=request: measure_seconds(lambda: viewer.send_request("history", **request)["history"])
        )
        yield f"the page's data, {name}: {format_ms(median)}"


def _measure_latency_during_import(environment: IsolatedEnvironment) -> str:
    extension, lines, delays = FakeExtension(environment, encode_twenty_runs()), iter(encode_tool_events(20_000)), []
    environment.store_path.unlink()
    viewer, history_client = extension.viewer, environment.connect_client(home=1)
    while not history_client.send_request("history")["historyProgress"]:
        time.sleep(0.2)
    while not history_client.send_request("history")["historyIsCurrent"]:
        for _ in range(20):
            seq = viewer.seq
            extension.feed(next(lines))
            delays.append(measure_seconds(lambda seq=seq: viewer.wait_until(lambda: viewer.seq > seq)))
            time.sleep(0.02)
    return f"event to patch during the first reading: {format_median_and_max(delays)}"


ROWS = [measure_history, measure_history_tenfold]
