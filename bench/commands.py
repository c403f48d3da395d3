"""The rows for `cards`, `team`, `watch`, `replay` and the review requests."""

import random
import sys
import time

from bench.measure import (
    BASELINE_PARSE_SCRIPT,
    TURNS_IN_100_MB,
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
    write_large_log,
    write_old_sessions,
)
from tests.support import builders
from tests.support.environment import COMMAND, IsolatedEnvironment


def _measure_cards_command(environment: IsolatedEnvironment, turns: int, rounds: int) -> str:
    log = write_large_log(environment, turns)
    command = (*COMMAND, "cards", log, "--json")
    actual, baseline = measure_medians(
        make_command_timer(environment, *command),
        make_command_timer(environment, sys.executable, "-c", BASELINE_PARSE_SCRIPT, log),
        round_count=rounds,
    )
    size = f"{log.stat().st_size / 1e6:.1f} MB"
    peak = measure_peak_memory(environment, *command)
    return f"{format_comparison(size, actual, 'bare orjson pass', baseline)}; peak {peak}"


def measure_cards(environment: IsolatedEnvironment) -> ResultLines:
    """`cards` on a log of one turn, and on 100 MB."""
    yield _measure_cards_command(environment, 1, 7)
    yield _measure_cards_command(environment, TURNS_IN_100_MB, 7)


def measure_gigabyte(environment: IsolatedEnvironment) -> ResultLines:
    """`cards` on 1 GB."""
    yield _measure_cards_command(environment, 10 * TURNS_IN_100_MB, 3)


def measure_team(environment: IsolatedEnvironment) -> ResultLines:
    """The `team` command."""
    baseline = make_command_timer(environment, sys.executable, "-c", "import sqlite3, msgspec, markdown_it")
    actual, imports = measure_medians(make_command_timer(environment, *COMMAND, "team"), baseline)
    yield format_comparison("team", actual, "bare imports", imports)


def measure_watch(environment: IsolatedEnvironment) -> ResultLines:
    """The start of `watch`, and the delay from a log's line to its patch."""
    write_old_sessions(environment)
    log = environment.write_log(encode_twenty_runs(), "new")
    start = time.perf_counter()
    viewer = environment.start_server("watch").connect_client()
    viewer.wait_until(lambda: len(viewer.cards) == 20 and len(viewer.logs or ()) == 1001)
    yield f"launch to cards and list, beside 1,000 sessions of this week: {format_ms(time.perf_counter() - start)}"
    delays = []
    with log.open("ab", buffering=0) as file:
        for line in encode_tool_events(200):
            time.sleep(random.uniform(0.005, 0.03))
            seq = viewer.seq
            file.write(line)
            delays.append(measure_seconds(lambda seq=seq: viewer.wait_until(lambda: viewer.seq > seq)))
    yield f"line on disk to patch: {format_median_and_max(delays)}"


def measure_seek(environment: IsolatedEnvironment) -> ResultLines:
    """A replay's seek across 100 MB."""
    log = write_large_log(environment)
    viewer = environment.start_server("replay", log, "--speed", 0.1).connect_client().wait_until_loaded()
    playback = viewer.session["playback"]

    def seek_to_end() -> float:
        viewer.send_request("play", position=playback["start"], paused=True)
        viewer.wait_until(lambda: not viewer.cards).wait_until_loaded()
        start = time.perf_counter()
        viewer.send_request("play", position=playback["end"])
        viewer.wait_until(lambda: viewer.session["totals"]["runs"] == 4 * TURNS_IN_100_MB)
        return time.perf_counter() - start

    actual, baseline = measure_medians(
        seek_to_end, make_command_timer(environment, sys.executable, "-c", BASELINE_PARSE_SCRIPT, log), round_count=3
    )
    yield format_comparison("across 100 MB", actual, "bare orjson pass", baseline)


def measure_review(environment: IsolatedEnvironment) -> ResultLines:
    """Transcripts, the overview and the report of large logs."""
    log = write_large_log(environment)
    server = environment.start_server("watch", log)
    cards = server.connect_client(cards="instance").wait_until_loaded().cards
    viewer = server.connect_client()
    viewer.send_request("timeline", since=2e9)  # a page has asked for this before anyone clicks

    def measure_opening(instance_id: str) -> float:
        return measure_seconds(
            lambda: [
                viewer.send_request(request_type, instanceId=instance_id) for request_type in ("details", "transcript")
            ]
        )

    yield f"the first run of 100 MB: {format_ms(measure_opening(cards[0]['instanceId']))}"
    durations = [measure_opening(card["instanceId"]) for card in [*random.sample(cards[1:-1], 8), cards[-1]]]
    yield f"nine others, up to the last: {format_median_and_max(durations)}"
    yield f"the main agent: {format_ms(measure_opening(''))}; again: {format_ms(measure_opening(''))}"
    yield f"the turns: {format_ms(measure_seconds(lambda: viewer.send_request('overview')))}"
    yield f"the report: {format_ms(measure_seconds(lambda: viewer.send_request('report')))}"
    calls = [
        event
        for index in range(10_000)
        for event in builders.make_shell_call("a", str(index), f"make {index}", index % 2, "output\n" * 300)
    ]
    viewer = (
        environment.start_server("watch", environment.write_log(builders.encode_log([*builders.make_run("a"), *calls])))
        .connect_client()
        .wait_until_loaded()
    )
    viewer.send_request("timeline", since=2e9)
    first, second = measure_opening("instance-a"), measure_opening("instance-a")
    yield f"a run of 10,000 calls: {format_ms(first)}; again: {format_ms(second)}"
    actual, baseline = measure_medians(
        make_command_timer(environment, *COMMAND, "report", log),
        make_command_timer(environment, sys.executable, "-c", BASELINE_PARSE_SCRIPT, log),
    )
    yield format_comparison("report on 100 MB", actual, "bare orjson pass", baseline)


ROWS = [measure_review, measure_cards, measure_gigabyte, measure_team, measure_watch, measure_seek]
