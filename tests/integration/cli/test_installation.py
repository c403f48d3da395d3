"""`install`, `uninstall`, `doctor`, the help, and the wheel."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from avatar_bridge.cli.main import main
from avatar_bridge.cli.parser import COMMANDS
from avatar_bridge.common.version import VERSION
from tests.support.environment import REPOSITORY
from tests.support.lab.copilot import find_copilot_executable


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_install_is_idempotent_and_keeps_auto_open(environment):
    environment.run_command("install", "--auto-open")
    expected_files = read_files(environment.copilot_home)
    environment.run_command("install")
    assert read_files(environment.copilot_home) == expected_files


@pytest.mark.parametrize(
    ("settings", "is_warning_expected"), [("{}", True), ('// Mine\n{"url": "a//b", "experimental": true,}', False)]
)
def test_install_warns_when_experimental_mode_is_off(environment, settings, is_warning_expected):
    environment.copilot_home.mkdir()
    (environment.copilot_home / "settings.json").write_text(settings, encoding="utf-8-sig")
    assert ("copilot --experimental" in environment.run_command("install").stdout) == is_warning_expected


def test_project_copy_contains_no_local_path(environment):
    environment.run_command("install", "--project", cwd=environment.project / "src")
    [content] = read_files(environment.project / ".github/extensions").values()
    assert sys.prefix.encode() not in content and str(environment.home).encode() not in content
    environment.run_command("uninstall", "--project")
    assert not read_files(environment.project / ".github/extensions")


def test_approvals_are_opt_in_and_stay_until_they_are_removed(environment):
    stub = environment.copilot_home / "extensions/avatar-bridge-approvals/extension.mjs"
    steps = [((), False), (("--approvals",), True), ((), True), (("--no-approvals",), False), (("--approvals",), True)]
    for options, is_installed in steps:
        assert main(["install", *options]) == 0
        assert stub.exists() == is_installed
    environment.run_command("uninstall")
    assert not stub.parent.exists()


def test_canvas_is_opt_in_on_linux_and_the_choice_is_remembered(environment):
    launch_file = environment.copilot_home / "extensions/avatar-bridge/launch.json"
    steps = [((), sys.platform != "linux"), (("--canvas",), True), ((), True), (("--no-canvas",), False), ((), False)]
    for options, expected in steps:
        assert main(["install", *options]) == 0
        assert json.loads(launch_file.read_bytes())["canvas"] is expected


def test_doctor_accepts_a_project_stub_of_another_version_unless_it_is_damaged(environment):
    environment.env["PATH"] = ""
    environment.run_command("install", "--project")
    stub = environment.project / ".github/extensions/avatar-bridge/extension.mjs"
    stub.write_bytes(content := stub.read_bytes() + b"// another version\n")
    assert re.search(r"^ok +extension", environment.run_command("doctor", status=None).stdout, re.MULTILINE)
    assert stub.read_bytes() == content
    stub.write_bytes(content[:500])
    assert "FAIL extension" in environment.run_command("doctor", status=1).stdout


def test_foreign_files_are_neither_replaced_nor_removed(environment):
    environment.run_command("install")
    directory = environment.copilot_home / "extensions/avatar-bridge"
    (directory / "notes.txt").write_text("mine")
    environment.run_command("uninstall")
    assert list(read_files(directory)) == [directory / "notes.txt"]
    (directory / "extension.mjs").write_text("// mine")
    assert "not written by avatar-bridge" in environment.run_command("install", status=1).stderr
    environment.run_command("uninstall")
    assert (directory / "extension.mjs").read_text() == "// mine"


def test_doctor_passes_a_working_setup_and_prints_a_fix_for_each_failure(create_lab, environment):
    environment.env = create_lab({}).env
    environment.env["PATH"] = f"{find_copilot_executable().parent}{os.pathsep}{os.defpath}"
    assert "FAIL" not in environment.run_command("doctor").stdout

    environment.env["PATH"] = ""
    environment.run_command("uninstall")
    (environment.copilot_home / "settings.json").write_text("{}")
    (environment.project / ".squad/casting/registry.json").write_text("{")
    failed_checks = re.findall(
        r"^FAIL (\w+).*\n +Fix: ", environment.run_command("doctor", status=1).stdout, re.MULTILINE
    )
    assert failed_checks == ["Copilot", "experimental", "extension", "interpreter", "team"]


def test_help_of_every_command_has_an_example(capsys):
    main([])
    commands = re.findall(r"^    (\w+)\s", capsys.readouterr().out, re.MULTILINE)
    assert commands == [name for name, command in COMMANDS.items() if command.summary]
    assert "install" in commands and "sidecar" not in commands
    for command in commands:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert f"examples:\n  avatar-bridge {command}" in capsys.readouterr().out


def test_wheel_runs_the_demo_outside_the_checkout(environment):
    build_command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", environment.home]
    subprocess.run(build_command, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(environment.home.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory := environment.home / "site")
    environment.env["PYTHONPATH"] = str(site_directory)
    assert site_directory.as_uri() in environment.run_command("locate").stdout
    assert (site_directory / "avatar_bridge/py.typed").exists() and (
        site_directory / "avatar_bridge/web/main.js"
    ).exists()
    assert environment.run_command("--version").stdout == f"avatar-bridge {VERSION}\n"
    markers = site_directory.glob(f"avatar_bridge-{VERSION}.data/data/lib/*/site-packages/avatar_bridge/UPGRADED.txt")
    assert {marker.parents[2].name for marker in markers} == {f"python3.{minor}" for minor in range(11, 15)}
    client = environment.start_server("demo", "--speed", 20).connect_client()
    client.wait_until(lambda: client.find_card("Ned Land").get("role") == "Backend Dev")


def test_status_imports_no_slow_module(environment):
    script = "import sys; from avatar_bridge.cli.main import main; main(['status']); print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment.env, capture_output=True, text=True, check=True
    )
    slow_modules = {"asyncio", "logging", "msgspec", "psutil", "pydantic", "rich", "shutil", "sqlite3", "tempfile"}
    assert slow_modules.isdisjoint(process.stdout.split())
