"""The page's rows, in headless Chromium."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from bench.measure import (
    ResultLines,
    encode_tool_events,
    encode_twenty_runs,
    format_ms,
    get_percentile,
    measure_medians,
    measure_seconds,
    write_large_log,
)
from tests.support.builders import encode_recent_events, make_event
from tests.support.environment import IsolatedEnvironment

RECORD_FRAMES_SCRIPT = """(scrolls) => {
    window.frames = [];
    const cardArea = document.getElementById('card-area');
    const next = (time) => { frames.push(time); cardArea.scrollTop += scrolls; requestAnimationFrame(next); };
    requestAnimationFrame(next);
}"""
# Counts the frames that begin between a patch and the change that it makes.
COUNT_LAG_SCRIPT = """
window.lags = [];
let frame = 0, patched;
const count = () => { frame++; requestAnimationFrame(count); };
addEventListener("load", () => {
    count();
    new MutationObserver(() => { if (patched !== undefined) lags.push(frame - patched); patched = undefined; })
        .observe(document.getElementById("cards"), { subtree: true, childList: true });
});
window.WebSocket = class extends WebSocket {
    constructor(url) {
        super(url);
        this.addEventListener("message", ({ data }) => { if (data.includes('"upsert":[{')) patched ??= frame; });
    }
};
"""


@contextmanager
def _open_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1280, "height": 800})


def _format_frame_rate(page: Page) -> str:
    times = page.evaluate("frames")
    return f"{1000 * (len(times) - 1) / (times[-1] - times[0]):.0f} fps"


def measure_busy_page(environment: IsolatedEnvironment) -> ResultLines:
    """The frame rate and the lag with 20 busy runs, and the work of an idle page."""
    server = environment.start_server("serve")
    server.feed(encode_twenty_runs())
    with _open_page() as page:
        page.add_init_script(COUNT_LAG_SCRIPT)
        page.goto(server.url)
        page.wait_for_selector(".lane")
        time.sleep(1)
        page.evaluate(RECORD_FRAMES_SCRIPT, 0)
        for line in encode_tool_events(400):
            server.feed(line)
            time.sleep(0.025)
        lag = get_percentile(page.evaluate("lags"), 1)
        yield f"20 busy agents, 40 events a second: {_format_frame_rate(page)}; a patch is drawn within {lag} frame"

        server.feed(encode_recent_events(make_event("session.idle")))
        page = page.context.browser.new_page()
        page.goto(server.url)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")
        samples = []
        for pause in (2, 5):
            time.sleep(pause)
            metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
            samples.append((metrics["ScriptDuration"], metrics["RecalcStyleCount"]))
        script_seconds = samples[1][0] - samples[0][0]
        restyle_count = samples[1][1] - samples[0][1]
        yield f"idle for 5 s: {format_ms(script_seconds)} of script, {restyle_count:.0f} restyles"


def measure_long_page(environment: IsolatedEnvironment) -> ResultLines:
    """The load time and the scrolling frame rate with 5,600 cards."""
    server = environment.start_server("serve", "--cards", "instance")
    server.feed(write_large_log(environment).read_bytes())
    with _open_page() as page:

        def measure_load() -> float:
            page.goto("about:blank")
            return measure_seconds(
                lambda: (page.goto(server.url), page.wait_for_selector('.card[aria-setsize="5600"]'))
            )

        [seconds] = measure_medians(measure_load)
        page.evaluate(RECORD_FRAMES_SCRIPT, 30)
        time.sleep(4)
        yield f"5,600 cards open in {format_ms(seconds)}, and scroll at {_format_frame_rate(page)}"


ROWS = [measure_busy_page, measure_long_page]
