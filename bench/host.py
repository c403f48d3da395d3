"""The rows that run the real Copilot CLI: the extension's overhead, and the sidecar's start and exit."""

import time
from contextlib import suppress

from websockets.exceptions import WebSocketException

from bench.measure import (
    ResultLines,
    format_comparison,
    format_ms,
    measure_medians,
    measure_seconds,
    read_memory,
    write_large_log,
)
from tests.support.environment import IsolatedEnvironment, create_sample_project, kill_process, wait_until
from tests.support.generators.large_log import SESSION_ID
from tests.support.lab.copilot import Lab, kill_process_tree
from tests.support.lab.scenarios import SCENARIOS
from tests.support.lab.scripts import BOTH_WORKING, PAIR
from tests.support.socket_client import SocketClient

EMPTY_EXTENSION = 'import { joinSession } from "@github/copilot-sdk/extension";\nawait joinSession({});\n'


def measure_fleet(environment: IsolatedEnvironment) -> ResultLines:
    """A turn with twelve streaming runs: with the extension, with an empty one, and with none."""
    lab = Lab(environment, SCENARIOS["fleet"])
    empty_extension_path = environment.copilot_home / "extensions/empty/extension.mjs"
    empty_extension_path.parent.mkdir(parents=True)

    def measure_turn(extension: str) -> float:
        environment.run_command("install" if extension == "product" else "uninstall")
        if extension == "empty":
            empty_extension_path.write_text(EMPTY_EXTENSION)
        else:
            empty_extension_path.unlink(missing_ok=True)
        return measure_seconds(lab.start_headless().wait)

    actual, with_empty, without_extension = measure_medians(
        lambda: measure_turn("product"), lambda: measure_turn("empty"), lambda: measure_turn("none"), round_count=9
    )
    comparison = format_comparison("the scenario with the extension", actual, "with an empty extension", with_empty)
    yield f"{comparison}; with none: {format_ms(without_extension)}"


def measure_resume(environment: IsolatedEnvironment) -> ResultLines:
    """The time until a resumed 100 MB session accepts input, and until its cards appear."""
    lab, card_delays, sizes = Lab(environment, {}), [], []

    def measure_input_delay(is_installed: bool) -> float:
        write_large_log(environment)
        environment.run_command("install" if is_installed else "uninstall")
        start = time.perf_counter()
        terminal = lab.open_terminal(f"--resume={SESSION_ID}")
        terminal.wait_until_shown("the checks")
        terminal.press_key("typed")
        terminal.wait_until_shown("typed")
        seconds = time.perf_counter() - start
        if is_installed:
            with SocketClient(terminal.get_page_url()) as viewer:
                viewer.wait_until(lambda: viewer.session["totals"]["runs"] == 5600)
            card_delays.append(time.perf_counter() - start)
            sizes.append(f"sidecar {read_memory(environment.wait_for_sidecar().pid)}")
            kill_process(environment.wait_for_sidecar())
        kill_process_tree(terminal.process)
        return seconds

    actual, baseline = measure_medians(
        lambda: measure_input_delay(True), lambda: measure_input_delay(False), round_count=3
    )
    yield format_comparison("100 MB session takes a key press", actual, "without the extension", baseline)
    yield f"cards after {format_ms(sorted(card_delays)[1])}; peaks: {sizes[-1]}"


def measure_recovery(environment: IsolatedEnvironment) -> ResultLines:
    """The memory of a sidecar with three terminals, its restart after a kill, and its exit."""
    lab, other_project = Lab(environment, PAIR), create_sample_project(environment.home / "other")
    environment.run_command("install")
    terminals = [
        lab.open_terminal("--yolo", cwd=directory)
        for directory in (environment.project, environment.project, other_project)
    ]
    urls = [terminal.get_page_url() for terminal in terminals]
    for terminal in terminals:
        terminal.submit_prompt("Go. [[root]]")

    def are_all_connected() -> bool:
        with suppress(OSError, WebSocketException):
            for url in urls:
                with SocketClient(url) as viewer:
                    viewer.wait_until_shown(*BOTH_WORKING).wait_until(
                        lambda viewer=viewer: viewer.session["canAct"]
                    ).wait_until_loaded()
            return True
        return False

    wait_until(are_all_connected)
    with SocketClient(urls[0]) as viewer:
        viewer.send_request("timeline")
    time.sleep(3)
    yield f"three terminals in two projects: one sidecar of {read_memory(environment.wait_for_sidecar().pid, 'VmRSS')}"
    kill_process(environment.wait_for_sidecar())
    yield f"once it is killed, all are back after {format_ms(measure_seconds(lambda: wait_until(are_all_connected)))}"
    sidecar = environment.wait_for_sidecar()
    for terminal in terminals:
        kill_process_tree(terminal.process)
    yield f"once they are closed, it exits after {measure_seconds(lambda: sidecar.wait(60)):.1f} s"


ROWS = [measure_fleet, measure_resume, measure_recovery]
