"""What the first command does after the package was upgraded or moved to another interpreter."""

import json
import os
import subprocess
import sys

import pytest

from avatar_bridge.cli.upgrade import complete_upgrade
from avatar_bridge.common.version import VERSION
from avatar_bridge.extension import installer
from tests.support.environment import has_exited, kill_process
from tests.support.installations import install_copy

OUTDATED_STUB = b"// avatar-bridge: an earlier version\n"


@pytest.fixture(autouse=True)
def empty_path(environment, monkeypatch):
    monkeypatch.setenv("PATH", "")
    environment.env["PATH"] = ""


def register_installation(python, **settings):
    """Write outdated stubs, and a launch.json that names `python`."""
    for directory in (installer.get_user_extension_directory(), installer.get_approvals_extension_directory()):
        directory.mkdir(parents=True)
        (directory / "extension.mjs").write_bytes(OUTDATED_STUB)
    installer.get_launch_settings_path().write_text(json.dumps({"python": str(python), **settings}))


def read_stubs():
    return [
        (directory / "extension.mjs").read_bytes()
        for directory in (installer.get_user_extension_directory(), installer.get_approvals_extension_directory())
    ]


def start_sidecar(environment, python):
    subprocess.run([python, "-m", "avatar_bridge", "start"], env=environment.env, check=True)
    return environment.wait_for_sidecar()


@pytest.mark.parametrize("state", ["same path", "deleted", "older"])
def test_outdated_extension_is_repaired_and_keeps_its_options(tmp_path, state):
    python = sys.executable if state == "same path" else tmp_path / "deleted"
    register_installation(
        install_copy(tmp_path, version="0.2.0")[0] if state == "older" else python, autoOpen=True, canvas=True
    )
    complete_upgrade("history")
    expected = {"python": sys.executable, "version": VERSION, "autoOpen": True, "canvas": True}
    assert installer.read_launch_settings() == expected
    assert read_stubs() == [installer.STUB_PATH.read_bytes(), installer.APPROVALS_STUB_PATH.read_bytes()]


@pytest.mark.parametrize(("version", "command"), [(VERSION, "locate"), ("99.0.0", "history"), ("0.2.0", "demo")])
def test_another_working_installation_stays_registered(tmp_path, version, command):
    python, _ = install_copy(tmp_path, version=version)
    register_installation(python)
    complete_upgrade(command)
    assert installer.read_launch_settings()["python"] == str(python)
    assert read_stubs() == [OUTDATED_STUB] * 2


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX script")
def test_checkout_does_not_repair_when_another_installation_is_on_the_path(tmp_path, monkeypatch):
    (executable := tmp_path / "avatar-bridge").write_text(f"#!/bin/sh\necho avatar-bridge {VERSION}\n")
    executable.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    register_installation(tmp_path / "deleted")
    complete_upgrade("history")
    assert installer.read_launch_settings() == {"python": str(tmp_path / "deleted")}


def test_nothing_is_written_if_no_extension_is_installed(environment):
    complete_upgrade("locate")
    assert not environment.copilot_home.exists()


@pytest.mark.parametrize("command", ["status", pytest.param("history", marks=pytest.mark.soak), "locate"])
def test_any_command_replaces_a_sidecar_of_an_older_version(environment, tmp_path, command):
    outdated_sidecar = start_sidecar(environment, install_copy(tmp_path, version="0.2.0")[0])
    if command == "status":
        (environment.data_directory / "run/manifest.json").unlink()  # the released 0.2.0 writes none
    assert not environment.run_command(command).stderr
    assert has_exited(outdated_sidecar)
    assert json.loads((environment.data_directory / "run/manifest.json").read_bytes())["version"] == VERSION
    client = environment.connect_client()
    client.wait_until(lambda: client.logs == [])


def test_status_starts_nothing_after_an_outdated_sidecar_has_exited(environment, tmp_path):
    kill_process(start_sidecar(environment, install_copy(tmp_path, version="0.2.0")[0]))
    assert environment.run_command("status").stdout == "avatar-bridge is not running\n"
    assert not environment.list_sidecars()


def test_a_later_copy_does_not_replace_the_sidecar_of_the_registered_installation(environment, tmp_path):
    environment.run_command("install")
    sidecar = start_sidecar(environment, sys.executable)
    assert start_sidecar(environment, install_copy(tmp_path)[0]) == sidecar
