"""The shared sidecar as a process: its start, its address and its exit."""

import json
import os
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.support.builders import encode_recent_events, make_permission_request, make_run, make_session_start
from tests.support.environment import COMMAND, TIMEOUT_SECONDS, has_exited, kill_process, wait_until
from tests.support.fake_extension import FakeExtension
from tests.support.installations import install_copy

requires_posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and scripts")


def read_address(environment):
    return json.loads((environment.data_directory / "run/sidecar.json").read_bytes())


def test_concurrent_starts_share_one_sidecar(environment):
    options = {"env": environment.env, "cwd": environment.project, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([*COMMAND, "open", "--print"], **options) for _ in range(4)]
    assert len({process.communicate()[0] for process in processes}) == 1
    assert read_address(environment)["process"].startswith(f"{environment.wait_for_sidecar().pid}-")


@requires_posix
def test_sidecar_inherits_no_directory_or_secret_and_address_file_is_private(environment):
    environment.env["GITHUB_TOKEN"] = "secret"
    output = (
        environment.run_command("open").stdout
        + environment.run_command("status", "--json").stdout
        + environment.run_command("doctor", status=None).stdout
    )
    sidecar = environment.wait_for_sidecar()
    assert sidecar.cwd() == "/" and "GITHUB_TOKEN" not in sidecar.environ()
    assert (environment.data_directory / "run/sidecar.json").stat().st_mode & 0o777 == 0o600
    assert read_address(environment)["link_key"] not in output + environment.sidecar_log


@pytest.mark.soak
def test_restart_keeps_port_and_keeps_token_only_while_a_terminal_runs(environment):
    first = urlsplit(environment.get_page_url())
    kill_process(environment.wait_for_sidecar())
    second = urlsplit(environment.get_page_url())
    assert second.port == first.port and second.fragment != first.fragment
    FakeExtension(environment, b"").kill_sidecar()
    assert urlsplit(environment.get_page_url()) == second


def test_sidecar_exits_after_last_terminal_and_viewer(environment):
    process = environment.enter_context(subprocess.Popen([*COMMAND, "sidecar", "--linger", "2"], env=environment.env))
    environment.callback(process.kill)
    wait_until((environment.data_directory / "run/sidecar.json").exists)
    extension = FakeExtension(environment, b"")
    extension.disconnect()
    extension.viewer.socket.close()
    wait_until(lambda: environment.run_command("status") and process.poll() == 0)
    assert "sidecar.exiting idle" in environment.sidecar_log


@pytest.mark.parametrize(
    "copy",
    [pytest.param(shutil.copy, id="new-times", marks=pytest.mark.soak), pytest.param(shutil.copy2, id="kept-times")],
)
def test_code_that_was_installed_later_takes_over_and_earlier_code_does_not(environment, tmp_path, copy):
    before = FakeExtension(environment, b"").url.partition("&")[0]
    older = environment.wait_for_sidecar()
    python, site = install_copy(tmp_path, copy_function=copy)
    subprocess.run([python, "-m", "avatar_bridge", "start"], env=environment.env, check=True)
    assert has_exited(older)
    newer = environment.wait_for_sidecar()
    assert environment.get_page_url().startswith(before) and environment.wait_for_sidecar() == newer

    (site / "avatar_bridge/common/errors.py").touch()  # as an upgrade in place does
    wait_until(lambda: has_exited(newer))
    assert "sidecar.exiting upgraded" in environment.sidecar_log


def test_sidecar_exits_when_its_package_directory_is_deleted(environment, tmp_path):
    python, site = install_copy(tmp_path)
    script = "from avatar_bridge.server import sidecar; from avatar_bridge.cli.main import main;"
    script += "sidecar._SHUTDOWN_CHECK_INTERVAL_SECONDS = 0.05; main()"
    process = environment.enter_context(
        subprocess.Popen([python, "-c", script, "sidecar", "--linger", "600"], env=environment.env)
    )
    environment.callback(process.kill)
    wait_until((environment.data_directory / "run/sidecar.json").exists)
    environment.run_command("status")
    site.rename(tmp_path / "deleted")
    assert process.wait(TIMEOUT_SECONDS) == 0
    assert "sidecar.exiting uninstalled" in environment.sidecar_log


def test_only_copilot_homes_of_clients_are_served_also_after_restart(environment):
    for home_name, session_id in ((".copilot", "default-1"), ("work", "work-1"), ("private", "private-1")):
        environment.copilot_home = environment.home / home_name
        environment.write_log(
            encode_recent_events(make_session_start(environment.project, session_id), *make_run("a", "aouda")),
            session_id,
        )

    def assert_listed(expected_ids):
        viewer = environment.connect_client()
        viewer.wait_until(lambda: {entry["logId"] for entry in viewer.logs or []} >= expected_ids)
        assert {entry["logId"] for entry in viewer.logs} == expected_ids

    environment.env["COPILOT_HOME"] = str(environment.home / "work")
    assert_listed({"work-1"})
    environment.env["COPILOT_HOME"] = str(environment.home / "private")
    terminal = FakeExtension(
        environment, encode_recent_events(make_session_start(environment.project, "private-1")), "private-1"
    )
    assert_listed({"work-1", "private-1"})
    terminal.kill_sidecar()
    assert_listed({"work-1", "private-1"})


def test_client_without_link_key_gets_no_data(environment):
    environment.get_page_url()
    for hello in ({"type": "ticket", "proof": "guess"}, {"type": "status"}, [], "x" * 2**20):
        with socket.create_connection(("127.0.0.1", read_address(environment)["link_port"])) as client:
            replies = client.makefile("rb")
            client.sendall(b'{"nonce": "n"}\n')
            assert set(json.loads(replies.readline())) == {"proof", "nonce"}
            try:
                client.sendall(json.dumps(hello).encode() + b"\n")
                assert replies.read() == b""
            except ConnectionError:
                pass


def test_status_starts_no_sidecar_and_names_waiting_agent(environment):
    assert environment.run_command("status").stdout == "avatar-bridge is not running\n"
    assert environment.run_json("status") == {"logs": [], "crashed": []}
    assert not environment.list_sidecars()
    FakeExtension(
        environment,
        encode_recent_events(
            make_session_start(environment.project),
            *make_run("a", "aouda"),
            *make_run("b", "#(x)\x9b"),
            make_permission_request("b", "r", "ls"),
        ),
    )
    assert environment.run_command("status").stdout == "♯(x)\ufffd (nautilus) needs you; 2 at work\n"
    assert "\x9b" not in environment.run_command("status", "--json").stdout


def test_watch_restarts_sidecar_with_same_link(environment):
    server = environment.start_server("watch")
    server.connect_client()
    kill_process(environment.wait_for_sidecar())
    wait_until(lambda: environment.run_command("status").stdout == "No live session\n")
    server.connect_client()


@requires_posix
def test_browser_gets_private_file_and_never_the_token(environment):
    (browser := environment.home / "browser").write_text('#!/bin/sh\necho "$@" > "$0.args"\n')
    browser.chmod(0o755)
    environment.env["BROWSER"] = str(browser)
    environment.run_command("open")
    redirect = environment.data_directory / "run/open.html"
    assert (environment.home / "browser.args").read_text().strip() == redirect.as_uri()
    assert read_address(environment)["token"] in redirect.read_text()
    environment.env["SSH_CONNECTION"] = "here"
    assert "ssh -L" in environment.run_command("open").stdout
