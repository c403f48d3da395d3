"""The sidecar's rows: latency, throughput, launch time, idle cost and memory growth."""

import asyncio
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from socket import create_connection

import orjson
from websockets.asyncio.client import ClientConnection, connect

from bench.measure import (
    ResultLines,
    encode_tool_events,
    encode_twenty_runs,
    format_comparison,
    format_median_and_max,
    format_ms,
    get_percentile,
    make_command_timer,
    measure_cpu_share,
    measure_medians,
    measure_peak_memory,
    measure_seconds,
    read_memory,
    write_large_log,
    write_old_sessions,
)
from tests.support.builders import encode_recent_events, make_event, make_run, make_team_file
from tests.support.environment import COMMAND, IsolatedEnvironment, ServerProcess
from tests.support.fake_extension import FakeExtension
from tests.support.socket_client import build_socket_url

BASELINE_RELAY_SCRIPT = """
import asyncio, json
from websockets.asyncio.server import broadcast, serve
async def main():
    async def hold_open(connection):
        await connection.wait_closed()
    async def relay(reader, writer):
        while line := await reader.readline():
            broadcast(server.connections, line.decode())
    link = await asyncio.start_server(relay, "127.0.0.1", 0)
    async with serve(hold_open, "127.0.0.1", 0, compression=None) as server:
        ports = [each.sockets[0].getsockname()[1] for each in (server, link)]
        print(json.dumps({"url": f"http://127.0.0.1:{ports[0]}/#token={ports[1]}"}), flush=True)
        await asyncio.Event().wait()
asyncio.run(main())
"""
BASELINE_LAUNCH_SCRIPT = """
import asyncio, orjson, websockets.asyncio.server, pydantic
class Model(pydantic.BaseModel):
    url: str
print(Model(url="").model_dump_json(), flush=True)
"""


def _start_busy_server(environment: IsolatedEnvironment) -> ServerProcess:
    server = environment.start_server("serve")
    server.feed(encode_twenty_runs())
    with server.connect_client() as viewer:
        viewer.wait_until(lambda: len(viewer.cards) == 20)
    time.sleep(1)
    return server


async def _receive_patch(socket: ClientConnection) -> None:
    while (await socket.recv()).startswith(('{"type":"logs', '{"type":"messages', '{"type":"snapshot')):
        pass


async def _measure_round_trips(
    endpoints: list[tuple[str, Callable[[bytes], object]]], lines: list[bytes]
) -> list[list[float]]:
    """Return the delays from event to patch for each endpoint: a page URL and a function that sends an event."""
    sockets = [await connect(build_socket_url(url), proxy=None) for url, _ in endpoints]
    times: list[list[float]] = [[] for _ in endpoints]
    await asyncio.sleep(1)
    for line in lines:
        for (_, feed), socket, durations in zip(endpoints, sockets, times, strict=True):
            await asyncio.sleep(0.005)
            start = time.perf_counter()
            feed(line)
            await _receive_patch(socket)
            durations.append(time.perf_counter() - start)
    return times


def _connect_extension(
    environment: IsolatedEnvironment, session: str = "session", pid: int | None = None
) -> FakeExtension:
    terminal = FakeExtension(environment, encode_twenty_runs(), session, pid=pid)
    terminal.viewer.socket.close()
    return terminal


async def _measure_delays_under_load(extension: FakeExtension, lines: list[bytes]) -> list[float]:
    """Send 1,000 events a second. A tool call has arrived once the session's total counts it."""
    send_times: list[float] = []
    delays: list[float] = []

    async def send_events() -> None:
        start = time.perf_counter()
        for index, line in enumerate(lines):
            await asyncio.sleep(start + index / 1000 - time.perf_counter())
            if b"execution_start" in line:
                send_times.append(time.perf_counter())
            extension.feed(line)

    async with connect(build_socket_url(extension.url), proxy=None) as socket:
        initial_call_count = orjson.loads(await socket.recv())["session"]["totals"]["toolCalls"]
        send_task = asyncio.create_task(send_events())
        while len(delays) < len(lines) // 2:
            if session := orjson.loads(await socket.recv()).get("session"):
                delays += [
                    time.perf_counter() - send_time
                    for send_time in send_times[len(delays) : session["totals"]["toolCalls"] - initial_call_count]
                ]
        await send_task
    return delays


def measure_latency(environment: IsolatedEnvironment) -> ResultLines:
    """The delay from an extension's event to its patch, when idle and under load."""
    extension, relay = (
        _connect_extension(environment),
        environment.start_server(command=[sys.executable, "-c", BASELINE_RELAY_SCRIPT]),
    )
    link = environment.enter_context(create_connection(("127.0.0.1", int(relay.url.partition("=")[2]))))
    endpoints = [(extension.url, extension.feed), (relay.url, link.sendall)]
    median, baseline = map(statistics.median, asyncio.run(_measure_round_trips(endpoints, encode_tool_events(600))))
    yield format_comparison("extension to patch, median", median, "bare relay", baseline)
    delays = asyncio.run(_measure_delays_under_load(extension, encode_tool_events(6000, 600)))
    yield f"p99 at 1,000 events a second: {format_ms(get_percentile(delays, 0.99))}"


def measure_neighbours(environment: IsolatedEnvironment) -> ResultLines:
    """The same delay while another session is busy."""
    measured_extension, lines = _connect_extension(environment), iter(encode_tool_events(40_000))
    viewer, bulk_events, log = (
        environment.connect_client(measured_extension.url),
        b"".join(encode_tool_events(200_000)),
        write_large_log(environment),
    )
    busy_extension = _connect_extension(environment, "loud", os.getppid())

    def read_long_log() -> None:
        environment.connect_client(log=log.parent.name).wait_until_loaded()
        time.sleep(2)  # its runs go to the history

    for label, job in (("a 100 MB log", read_long_log), ("200,000 events", lambda: busy_extension.feed(bulk_events))):
        delays = []
        (load_thread := threading.Thread(target=job)).start()
        while load_thread.is_alive():
            time.sleep(0.005)
            seq = viewer.seq
            delays.append(
                measure_seconds(
                    lambda seq=seq: (measured_extension.feed(next(lines)), viewer.wait_until(lambda: viewer.seq > seq))
                )
            )
        yield f"while another session takes {label}: {format_median_and_max(delays)}"


def _measure_feed(server: ServerProcess, content: bytes) -> float:
    """Feed `content` to `server`, and return the seconds until a client has seen its end."""
    marker = os.urandom(4).hex()
    with server.connect_client() as viewer:
        start = time.perf_counter()
        server.feed(content)
        server.feed(encode_recent_events(make_event("assistant.message", content=marker)))
        viewer.wait_until(lambda: viewer.session["lastReply"] == marker)
        return time.perf_counter() - start


def measure_throughput(environment: IsolatedEnvironment) -> ResultLines:
    """Events per second from standard input to a client."""
    for is_minimal in (False, True):
        yield from _measure_throughput(environment, encode_tool_events(100_000, is_minimal=is_minimal))


def _measure_throughput(environment: IsolatedEnvironment, lines: list[bytes]) -> ResultLines:
    peaks, label = [], f"100,000 events of {sum(map(len, lines)) // len(lines)} bytes to a viewer"

    def measure_sidecar() -> float:
        seconds = _measure_feed(server := _start_busy_server(environment), b"".join(lines))
        peaks.append(read_memory(server.process.pid))
        server.shut_down()
        return seconds

    def parse_lines() -> None:
        for line in lines:
            orjson.loads(line)

    actual, baseline = measure_medians(measure_sidecar, lambda: measure_seconds(parse_lines))
    comparison = format_comparison(label, actual, "orjson loop", baseline)
    yield f"{comparison}; {len(lines) / actual:,.0f}/s; peak {max(peaks)}"


def measure_long_input(environment: IsolatedEnvironment) -> ResultLines:
    """100 MB on standard input, and a roster edit afterwards."""
    seconds = _measure_feed(server := environment.start_server("serve"), write_large_log(environment).read_bytes())
    yield f"100 MB on stdin to a viewer: {format_ms(seconds)}; peak {read_memory(server.process.pid)}"
    for policy in ("identity", "instance"):
        with server.connect_client(cards=policy) as viewer:
            names = iter(
                ["Ned Land", *(f"Ned {letter}" for letter in "ABCDE")]
                if policy == "identity"
                else [f"Ned {letter}" for letter in "EFGHIJ"]
            )
            times, old_name = [], next(names)
            for new_name in names:
                time.sleep(1)
                start = time.perf_counter()
                environment.edit_team(f"| {old_name} |", f"| {new_name} |")
                viewer.wait_until(
                    lambda new_name=new_name: any(
                        card["displayName"] == new_name for card in viewer.cards_by_id.values()
                    )
                )
                times.append(time.perf_counter() - start)
                old_name = new_name
        yield f"a roster edit with 5,600 runs, by {policy}: {format_median_and_max(times)}"


def measure_launch(environment: IsolatedEnvironment) -> ResultLines:
    """The time until `serve` prints its ready line."""

    def measure_start(*command: str) -> float:
        started: list[ServerProcess] = []
        seconds = measure_seconds(lambda: started.append(environment.start_server(command=command)))
        started[0].shut_down()
        return seconds

    actual, baseline = measure_medians(
        lambda: measure_start(*COMMAND, "serve"),
        lambda: measure_start(sys.executable, "-c", BASELINE_LAUNCH_SCRIPT),
        round_count=11,
    )
    yield format_comparison("to the ready line", actual, "bare imports", baseline)


def measure_idle(environment: IsolatedEnvironment) -> ResultLines:
    """The CPU and memory of an idle sidecar, and the time of `status`."""
    write_old_sessions(environment)
    terminals = [_connect_extension(environment, f"session-{index}", index + 1) for index in range(4)]
    environment.connect_client(terminals[0].url).send_request("timeline")
    time.sleep(2)
    pid = environment.wait_for_sidecar().pid
    yield f"four terminals, 1,000 old sessions and a viewer: {measure_cpu_share(pid, 100)}, {read_memory(pid, 'VmRSS')}"
    actual, baseline = measure_medians(
        make_command_timer(environment, *COMMAND, "status"),
        make_command_timer(environment, sys.executable, "-c", ""),
        round_count=21,
    )
    yield format_comparison("`status`", actual, "a bare start of Python", baseline)


def measure_soak(environment: IsolatedEnvironment) -> ResultLines:
    """Memory over a million events, with a client that never reads."""
    server, sizes = _start_busy_server(environment), []
    server.connect_client()  # it never reads
    for first_index in range(0, 1_000_000, 200_000):
        _measure_feed(server, b"".join(encode_tool_events(200_000, first_index)))
        sizes.append(read_memory(server.process.pid, "VmRSS"))
    yield f"after each 200,000 of a million events, with a stalled viewer: {', '.join(sizes)}"


def measure_crowds(environment: IsolatedEnvironment) -> ResultLines:
    """The cost of an event with many runs or members, and of `team` on large team files."""

    def measure_event_cost(session: str, history: bytes) -> str:
        terminal = FakeExtension(environment, history, session)
        socket, delays, sizes = terminal.viewer.socket, [], []

        def feed_until_card_changes(line: bytes) -> None:
            terminal.feed(line)
            while '"upsert":[{' not in (message := socket.recv()):
                sizes.append(len(message))
            sizes.append(len(message))

        time.sleep(3)
        terminal.viewer.send_request("timeline", since=2e9)
        for line in encode_tool_events(400):
            time.sleep(0.01)
            delays.append(measure_seconds(partial(feed_until_card_changes, line)))
        return f"{format_ms(statistics.median(delays))} and {sum(sizes) / len(delays) / 1000:.1f} KB an event"

    for count in (20, 50, 500):
        history = encode_recent_events(*(event for index in range(count) for event in make_run(str(index), "aouda")))
        yield f"{count} live runs of one member: {measure_event_cost(f'runs-{count}', history)}"
    environment.team_file.write_text(make_team_file(*(f"Member {index} | Role {index}" for index in range(300))))
    yield f"300 members: {measure_event_cost('members', encode_twenty_runs())}"
    for label, text in {
        "4,900 members": make_team_file(*(f"Member {index} | Role {index} of the crew" for index in range(4900))),
        "256 KiB of brackets": make_team_file("Ned | Dev") + "\n" + "[*`<" * 64_000,
        "beyond the limit": make_team_file(*(f"M{index} | R" for index in range(20_000))),
    }.items():
        environment.team_file.write_text(text)
        seconds = make_command_timer(environment, *COMMAND, "team")()
        yield f"`team`, {label}: {format_ms(seconds)}; peak {measure_peak_memory(environment, *COMMAND, 'team')}"


ROWS = [
    measure_crowds,
    measure_latency,
    measure_neighbours,
    measure_throughput,
    measure_long_input,
    measure_launch,
    measure_idle,
    measure_soak,
]
