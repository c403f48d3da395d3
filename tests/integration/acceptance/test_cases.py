"""Run each acceptance case through `cards --json` or `team --json`, in the test's process."""

import json
import logging
import operator
import shutil
from functools import reduce

import pytest

from avatar_bridge.cli.main import main
from tests.integration.acceptance import cases, real_world_cases, recorded_cases
from tests.support.builders import encode_log
from tests.support.environment import create_sample_project

GROUPS = cases.GROUPS | real_world_cases.GROUPS | {"recorded": list(recorded_cases.generate_card_cases())}
# By the suffix of a field's name in a `Case`.
COMPARISONS = {
    "~": lambda text, actual: text in (actual or ""),
    "<": lambda limit, actual: actual < limit,
    "#": lambda length, actual: len(actual) == length,
}


def create_case_files(case, directory):
    """Write the project and the log of `case` under `directory`, and return the working directory."""
    project = create_sample_project(directory / "project")
    if case.files is not None:
        shutil.rmtree(project / ".squad")
    for name, content in ((case.files or {}) | case.extra).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (directory / "events.jsonl").write_bytes(case.events if isinstance(case.events, bytes) else encode_log(case.events))
    return project / case.cwd


def assert_fields_match(expected_fields, actual_fields):
    for key, value in expected_fields.items():
        actual = reduce(operator.getitem, key.rstrip("~<#").split("."), actual_fields)
        assert COMPARISONS.get(key[-1], operator.eq)(value, actual), (key, value, actual)


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, id=f"{group}: {case.name}") for group, group_cases in GROUPS.items() for case in group_cases],
)
def test_output_matches_case(case, tmp_path, capfd, caplog):
    project = create_case_files(case, tmp_path)
    command = (
        ["team"] if case.members is not None else ["cards", str(tmp_path / "events.jsonl"), "--cards", case.policy]
    )
    assert main([*command, "--project", str(project), "--json"]) == 0
    output = json.loads(capfd.readouterr().out)
    # Not `caplog.text`, which also has the names of our modules and their line numbers.
    warnings = [record.getMessage().lower() for record in caplog.records if record.levelno >= logging.WARNING]
    expected = case.warns.splitlines()  # one for each warning
    assert len(warnings) == len(expected) and all(map(operator.contains, warnings, expected, strict=False)), warnings
    if case.members is not None:
        assert {
            member["displayName"]: member["role"] for member in output["members"] if member["status"] == "active"
        } == case.members
        return
    assert sorted(card["toolCallId"] for card in output["cards"]) == sorted(case.cards)
    for card in output["cards"]:
        assert_fields_match(case.cards[card["toolCallId"]], card)
    assert_fields_match(case.session, output["session"])
    assert_fields_match(case.squad, output["session"]["squad"])
