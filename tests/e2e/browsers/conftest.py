"""Fixtures for Firefox and WebKit. BROWSERS="firefox webkit" enables the tests; SCREENSHOTS=DIRECTORY saves images."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.e2e.browsers.webdriver import Tab
from tests.support.environment import kill_process, wait_until

BROWSERS = os.environ.get("BROWSERS", "").split()
collect_ignore_glob = [] if BROWSERS else ["test_*.py"]

DRIVERS = {"firefox": "geckodriver", "webkit": "WebKitWebDriver"}
# Firefox would otherwise call Mozilla's servers.
CAPABILITIES = {"firefox": {"moz:firefoxOptions": {"prefs": {"network.dns.disabled": True}}}, "webkit": {}}


@contextmanager
def run_process(program, *arguments, **options):
    assert shutil.which(program), f"{program} is not installed"
    with subprocess.Popen([program, *arguments], **options) as process:
        try:
            yield process
        finally:
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            for child in children:
                kill_process(child)


def is_port_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def display():
    """Start a virtual X display, because WebKitGTK has no headless mode."""
    with run_process("Xvfb", "-displayfd", "1", "-screen", "0", "1600x1200x24", stdout=subprocess.PIPE) as xvfb:
        yield f":{int(xvfb.stdout.readline())}"


@pytest.fixture
def scheme():
    """Return the system's color scheme."""
    return "light"


@pytest.fixture(params=BROWSERS)
def tab(request, environment, display, scheme):
    """Start a new browser, which fails the test on any script error."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    env = environment.env | {"DISPLAY": display, "GTK_THEME": f"Adwaita:{scheme}", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    # The toolbars keep a window wider than 380 px. WebKit's can be shrunk, and Firefox's popups have none.
    (gtk_directory := environment.home / ".config/gtk-3.0").mkdir(parents=True)
    (gtk_directory / "gtk.css").write_text("button, entry, box { min-width: 0; margin: 0; padding: 0 }")
    with ExitStack() as stack:
        stack.enter_context(run_process(DRIVERS[request.param], f"--port={port}", env=env))
        wait_until(lambda: is_port_listening(port))
        tab = Tab(port, CAPABILITIES[request.param])
        stack.callback(tab.send_command, "DELETE", "")
        if request.param == "firefox":
            tab.move_to_popup()
        tab.resize(1280, 800)
        yield tab
        assert not tab.collect_errors()


@pytest.fixture
def save_screenshot(request, tab):
    def write_screenshot(name):
        if output_directory := os.environ.get("SCREENSHOTS"):
            Path(output_directory).mkdir(parents=True, exist_ok=True)
            Path(output_directory, f"{name}-{request.node.callspec.id}.png").write_bytes(tab.take_screenshot())

    return write_screenshot
