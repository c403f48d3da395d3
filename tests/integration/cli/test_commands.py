"""`cards`, `team`, `history`, `send`, `messages` and `rename`."""

import pytest

from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_run,
    make_run_completed,
    make_session_start,
    make_team_file,
)
from tests.support.environment import create_sample_project, read_recording
from tests.support.generators.large_log import generate_repeated_fanout
from tests.support.in_process_cli import InProcessEnvironment


@pytest.fixture
def environment(tmp_path):
    with InProcessEnvironment(tmp_path) as environment:
        yield environment


def get_run_counts(environment, *args):
    return {agent["displayName"]: agent["runs"] for agent in environment.run_json("history", *args)["agents"]}


@pytest.mark.parametrize(
    "args",
    [
        ["cards", "nonexistent.jsonl"],
        ["watch", "nonexistent.jsonl"],
        ["replay", "nonexistent.jsonl"],
        ["history", "--import", "nonexistent.jsonl"],
        *(
            [command, "--project", "nonexistent"]
            for command in ("team", "serve", "open", "doctor", "install", "messages")
        ),
    ],
    ids=" ".join,
)
def test_missing_path_fails_with_one_error_line(environment, args):
    [line] = environment.run_command(*args, status=1).stderr.splitlines()
    assert "nonexistent" in line


def test_cards_uses_the_project_of_the_log_and_prints_the_naming_rule(environment):
    log = environment.write_log(encode_recent_events(make_session_start(environment.project), *make_run("a", "tester")))
    row = environment.run_command("cards", log.parent.name, cwd=environment.home).stdout.splitlines()[-1]
    assert row.startswith("Phileas Fogg") and "Rule 2" in row


def test_log_from_another_machine_warns_about_the_missing_project(environment):
    output = environment.run_command("cards", environment.write_log(read_recording("1.0.102/fanout.log")))
    assert "--project" in output.stderr and "ned-land" in output.stdout


def test_control_characters_are_not_printed(environment):
    environment.team_file.write_text(make_team_file("Ned\x1b[2J | Dev\x07"))
    log = environment.write_log(encode_recent_events(*make_run("a", "x\x1b]0;title\x07", "\x9b31m")))
    assert not set(environment.run_command("cards", log).stdout + environment.run_command("team").stdout) & set(
        "\x1b\x07\x9b"
    )


def test_team_shows_aliases_and_the_files_read(environment):
    output = environment.run_command("team").stdout
    assert "Backend Dev" in output and str(environment.team_file) in output and "registry.json" in output
    aliases = {member["displayName"]: member["aliases"] for member in environment.run_json("team")["members"]}
    assert "Tester" in aliases["Phileas Fogg"][0].title()


def test_session_from_stdin_and_from_log_is_counted_once(environment):
    content = b"".join(generate_repeated_fanout(2, environment.project))
    environment.write_log(content)
    server = environment.start_server("serve")
    server.feed(content)
    server.shut_down()
    expected = environment.run_json("history")
    assert environment.run_json("history", "--import") == environment.run_json("history", "--import") == expected
    ned_history = environment.run_json("history", "ned-land")
    assert (ned_history["agents"][0]["toolCalls"], ned_history["agents"][0]["tokens"], len(ned_history["runs"])) == (
        6,
        6300,
        2,
    )
    assert "2 done" in environment.run_command("history", "Ned Land").stdout


def test_run_belongs_to_the_project_in_which_it_started(environment):
    other_project = create_sample_project(environment.home / "other")
    context_change = make_event("session.context_changed", cwd=str(other_project))
    environment.write_log(
        encode_recent_events(
            make_session_start(environment.project), *make_run("a", "aouda"), context_change, *make_run("b", "scribe")
        )
    )
    assert (get_run_counts(environment, "--import"), get_run_counts(environment, "--project", other_project)) == (
        {"Aouda": 1},
        {"Scribe": 1},
    )


def test_send_and_rename_reject_former_members(environment):
    environment.run_command("team")
    environment.team_file.write_text(make_team_file("Conseil | Backend Dev"))
    (alumni_directory := environment.project / ".squad/agents/_alumni").mkdir()
    (alumni_directory.parent / "ned-land").rename(alumni_directory / "ned-land")
    assert "has no row" in environment.run_command("send", "Ralph", "Hello", status=1).stderr
    assert "as retired" in environment.run_command("rename", "Ned Land", "Conseil", status=1).stderr


def test_import_continues_after_a_large_unreadable_log(environment):
    with environment.write_log("{}".encode("utf-16"), "a-bad-one").open("ab") as file:
        file.truncate(40 * 2**20)
    environment.write_log(
        encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda")), "b-good-one"
    )
    assert "UTF-16" in environment.run_command("history", "--import", status=1).stderr
    assert get_run_counts(environment) == {"Aouda": 1}


def test_since_accepts_an_age_or_a_date(environment):
    environment.write_log(
        encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda"), seconds_ago=9 * 86400)
        + encode_recent_events(*make_run("b", "aouda"))
    )
    assert get_run_counts(environment, "--import", "--since", "1w") == {"Aouda": 1}
    assert get_run_counts(environment, "--since", "2020-01-01") == {"Aouda": 2}
    assert "7d" in environment.run_command("history", "--since", "lately", status=2).stderr


def test_unknown_or_ambiguous_name_lists_the_candidates(environment):
    environment.team_file.write_text(make_team_file("Ishmael | Harpooner", "Pip | Harpooner"))
    for name in ("Ahab", "harpooner"):
        error = environment.run_command("send", name, "Hello", status=1).stderr
        assert "Ishmael" in error and "Pip" in error


@pytest.mark.parametrize("timing", ["before the edit", "after the edit"])
def test_rename_keeps_uuid_history_and_messages(environment, timing):
    environment.team_file.write_text(make_team_file("Ishmael | Tester", "Pip | Lead"))
    uuid = environment.get_member_uuids()["Ishmael"]
    environment.write_log(
        encode_recent_events(
            make_session_start(environment.project), *make_run("a", "ishmael"), make_run_completed("a")
        )
    )
    environment.run_command("history", "--import")
    environment.run_command("send", "Ishmael", "Robert'); DROP TABLE agents;--")
    if timing == "before the edit":
        environment.run_command("rename", "Ishmael", "Flask")
    environment.edit_team("Ishmael", "Flask")
    if timing == "after the edit":
        assert environment.get_member_uuids()["Flask"] != uuid
        environment.run_command("rename", "Ishmael", "Flask")
    assert environment.get_member_uuids()["Flask"] == uuid
    assert get_run_counts(environment, "Ishmael") == {"Flask": 1}
    [message] = environment.run_json("messages")["messages"]
    assert (message["toName"], message["state"], message["text"]) == (
        "Flask",
        "waiting",
        "Robert'); DROP TABLE agents;--",
    )
    assert "still in team.md" in environment.run_command("rename", "Flask", "Pip", status=1).stderr
