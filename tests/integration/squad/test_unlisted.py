"""Runs of agents that have no row in the checkout's team.md."""

import shutil
import subprocess

import pytest

from avatar_bridge import Stage, load_roster
from avatar_bridge.common.git import ObjectReader
from tests.support.builders import (
    encode_recent_events,
    make_agent_selected,
    make_event,
    make_run,
    make_run_completed,
    make_team_file,
)
from tests.support.engine import build_stage
from tests.support.environment import IsolatedEnvironment
from tests.support.in_process_cli import InProcessEnvironment

MAIN_TEAM = make_team_file("Aouda | Lead", "Fogg | Tester")
BRANCH_TEAM = make_team_file("Aouda | Lead", "Ishmael | Tester")


def run_git(directory, *arguments):
    options = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    process = subprocess.run(["git", *options, *arguments], cwd=directory, check=True, capture_output=True, text=True)
    return process.stdout.strip()


def commit_team(directory, text):
    (directory / ".squad/team.md").write_text(text, encoding="utf-8")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-m", "Change the team")
    return run_git(directory, "rev-parse", "HEAD")


def write_charter(team_directory, directory_name, text):
    (path := team_directory / "agents" / directory_name / "charter.md").parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def make_start_event(directory, session_id="session", **context):
    context = {"cwd": str(directory), "gitRoot": str(directory), **context}
    return make_event("session.start", sessionId=session_id, copilotVersion="1.0.102", context=context)


def get_names_and_roles(project, *events):
    return [(card["displayName"], card["role"]) for card in build_stage(*events, roster=load_roster(project)).cards()]


@pytest.fixture
def project(environment: IsolatedEnvironment, monkeypatch):
    for name in ("HOME", "USERPROFILE", "APPDATA", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(environment.home))
    monkeypatch.delenv("SQUAD_NO_PERSONAL", raising=False)
    monkeypatch.delenv("SQUAD_PERSONAL_DIR", raising=False)
    monkeypatch.chdir(environment.project)
    shutil.rmtree(environment.project / ".squad")
    environment.team_file.parent.mkdir()
    environment.team_file.write_text(MAIN_TEAM, encoding="utf-8")
    return environment.project


@pytest.fixture
def branch_context(project, require_git):
    """Commit `BRANCH_TEAM` on the branch `hire`, leave `main` checked out, and return the branch's event context."""
    run_git(project, "init", "-b", "main")
    commit_team(project, MAIN_TEAM)
    run_git(project, "switch", "-c", "hire")
    head_commit = commit_team(project, BRANCH_TEAM)
    run_git(project, "switch", "main")
    return {"branch": "hire", "headCommit": head_commit}


@pytest.fixture
def environment(tmp_path):
    with InProcessEnvironment(tmp_path) as environment:
        yield environment


def get_history_agents(environment):
    return {
        row["displayName"]: (row["agentUuid"], row["runs"])
        for row in environment.run_json("history")["agents"]
        if row["runs"]
    }


def test_cards_rejects_unknown_policy():
    with pytest.raises(ValueError, match="policy must be 'identity' or 'instance', got 'typo'"):
        Stage().cards("typo")


def test_charter_without_row_names_runs_and_keeps_uuid_when_row_is_added(project, environment):
    write_charter(project / ".squad", "rai", "# Rai — Reviewer")
    log = environment.write_log(
        encode_recent_events(make_start_event(project), *make_run("a", "rai", "Rai: Check it"), make_run_completed("a"))
    )
    snapshot = environment.run_json("cards", log)
    (card,) = snapshot["cards"]
    assert (card["displayName"], card["role"], card["taskSummary"]) == ("Rai", "Reviewer", "Check it")
    assert [member["displayName"] for member in snapshot["session"]["members"]] == ["Aouda", "Fogg"]
    assert list(environment.get_member_uuids()) == ["Aouda", "Fogg"]
    environment.run_command("send", "Rai", "Hello", status=1)
    assert get_history_agents(environment) == {"Rai": (card["agentUuid"], 1)}
    environment.team_file.write_text(
        make_team_file("Aouda | Lead", "Fogg | Tester", "Rai | Reviewer"), encoding="utf-8"
    )
    assert environment.get_member_uuids()["Rai"] == card["agentUuid"]


@pytest.mark.parametrize(
    ("directory_name", "charter", "expected"),
    [
        ("tester", "# Ishmael — Tester", ("Fogg", "Tester")),
        ("old-fogg", "# Fogg — Tester", ("Fogg", "Tester")),
        ("copy", "# Copy — Lead\n\n> Reads every diff.", ("copy", None)),
        ("template", "# Someone — Anything", ("template", None)),
        ("draft", "# {Name} — {Role}", ("draft", None)),
        ("notes", "# Charter", ("notes", None)),
        ("squad", "# Squad — Coordinator", ("squad", None)),
    ],
)
def test_obsolete_or_template_charter_defines_no_agent(project, directory_name, charter, expected):
    write_charter(project / ".squad", "aouda", "# Aouda — Lead\n\n> Reads every diff.")
    write_charter(project / ".squad", directory_name, charter)
    assert get_names_and_roles(project, *make_run("a", directory_name)) == [expected]


def test_charter_left_by_rename_does_not_split_agent(project, environment):
    write_charter(project / ".squad", "fogg", "# Fogg — Tester")
    expected_uuid = environment.get_member_uuids()["Fogg"]
    environment.run_command("rename", "Fogg", "Nemo")
    environment.team_file.write_text(make_team_file("Aouda | Lead", "Nemo | Tester"), encoding="utf-8")
    log = environment.write_log(encode_recent_events(make_start_event(project), *make_run("a", "fogg")))
    snapshot = environment.run_json("cards", log)
    assert [(card["displayName"], card["agentUuid"]) for card in snapshot["cards"]] == [("Nemo", expected_uuid)]


@pytest.mark.parametrize("text", ["", MAIN_TEAM + "| Ra"], ids=["empty", "truncated"])
def test_charter_does_not_complete_partially_written_team_file(environment, project, text):
    write_charter(project / ".squad", "rai", "# Rai — Reviewer")
    environment.team_file.write_text(text, encoding="utf-8")
    assert get_names_and_roles(project, *make_run("a", "rai")) == [("rai", None)]


def test_personal_agent_names_runs_unless_disabled_or_shadowed(environment, project, monkeypatch):
    monkeypatch.setenv("SQUAD_PERSONAL_DIR", str(directory := environment.home / "personal"))
    write_charter(directory, "sage", "# Sage — Mentor")
    write_charter(directory, "aouda", "# Aouda — Poet")
    write_charter(directory, "rai", "# Rai — Poet")
    write_charter(project / ".squad", "rai", "# Rai — Reviewer")
    events = [*make_run("a", "sage"), *make_run("b", "aouda"), *make_run("c", "rai")]
    assert sorted(get_names_and_roles(project, *events)) == [("Aouda", "Lead"), ("Rai", "Reviewer"), ("Sage", "Mentor")]
    monkeypatch.setenv("SQUAD_NO_PERSONAL", "1")
    assert get_names_and_roles(project, *make_run("a", "sage")) == [("sage", None)]


def test_personal_agent_in_default_directory_needs_a_team(environment, project):
    for config_directory in (environment.home, environment.home / "Library/Application Support"):
        write_charter(config_directory / "squad/personal-squad", "sage", "# sage — Mentor")
    assert get_names_and_roles(project, *make_run("a", None, prompt="You are sage, the Mentor.")) == [
        ("sage", "Mentor")
    ]
    environment.team_file.unlink()
    assert get_names_and_roles(project, *make_run("a", "sage")) == [("sage", None)]


@pytest.mark.parametrize("context_keys", [("branch", "headCommit"), ("branch",), ("headCommit",)])
def test_branch_member_keeps_one_uuid_after_merge(project, branch_context, environment, context_keys):
    uuids_before = environment.get_member_uuids()
    start = make_start_event(project, **{key: branch_context[key] for key in context_keys})
    log = environment.write_log(encode_recent_events(start, *make_run("a", "ishmael"), make_run_completed("a")))
    (card,) = environment.run_json("cards", log)["cards"]
    assert (card["displayName"], card["role"]) == ("Ishmael", "Tester")
    assert get_history_agents(environment) == {"Ishmael": (card["agentUuid"], 1)}
    assert environment.get_member_uuids() == uuids_before
    run_git(project, "merge", "hire")
    environment.write_log(
        encode_recent_events(make_start_event(project, "later"), *make_run("b", "ishmael"), make_run_completed("b")),
        "later",
    )
    assert get_history_agents(environment) == {"Ishmael": (card["agentUuid"], 2)}


def test_alias_resolves_in_the_session_revision(project, branch_context, environment):
    log = environment.write_log(
        encode_recent_events(
            make_start_event(project, **branch_context), make_agent_selected("Squad"), *make_run("a", "tester")
        )
    )
    assert [card["displayName"] for card in environment.run_json("cards", log)["cards"]] == ["Ishmael"]


def test_deleted_worktree_is_named_from_its_commit(branch_context, environment):
    start = make_start_event(environment.home / "deleted-worktree", **branch_context)
    log = environment.write_log(
        encode_recent_events(start, *make_run("a", "ishmael", "Ishmael: Test it"), make_run_completed("a"))
    )
    assert [card["displayName"] for card in environment.run_json("cards", log)["cards"]] == ["Ishmael"]
    assert list(get_history_agents(environment)) == ["Ishmael"]
    environment.start_server("watch", log).connect_client().wait_until_shown(("Ishmael", "done"))


def test_team_that_exists_only_on_the_branch(project, branch_context, environment):
    shutil.rmtree(project / ".squad")
    log = environment.write_log(
        encode_recent_events(make_start_event(project, **branch_context), *make_run("a", "ishmael"))
    )
    assert [card["displayName"] for card in environment.run_json("cards", log)["cards"]] == ["Ishmael"]


@pytest.mark.parametrize("branch", ["hire^{}", "hire@{0}", "x\nhire", "../heads/hire", "--all", "hire\0", "absent"])
def test_branch_name_is_not_revision_syntax(project, branch_context, environment, branch):
    log = environment.write_log(
        encode_recent_events(make_start_event(project, branch=branch, headCommit="hire"), *make_run("a", "ishmael"))
    )
    assert [card["displayName"] for card in environment.run_json("cards", log)["cards"]] == ["ishmael"]


def test_object_reader_continues_after_oversized_object(project, branch_context):
    reader = ObjectReader(project)
    assert reader.read_object("hire:.squad/team.md", max_bytes=5) is None
    assert b"Ishmael" in reader.read_object("hire:.squad/team.md", max_bytes=5000).content
    reader.close()


@pytest.mark.parametrize("is_committed", [True, False])
def test_live_run_keeps_name_when_checkout_switches(environment, project, branch_context, is_committed):
    if is_committed:
        run_git(project, "switch", "hire")
    else:
        branch_context = {"branch": "main"}
        environment.team_file.write_text(BRANCH_TEAM, encoding="utf-8")
    log = environment.write_log(
        encode_recent_events(make_start_event(project, **branch_context), *make_run("a", "ishmael"))
    )
    client = environment.start_server("watch", log).connect_client().wait_until_shown(("Ishmael", "working"))
    client.wait_until(lambda: client.cards[0]["agentUuid"])
    expected_uuid = client.cards[0]["agentUuid"]
    run_git(project, "switch", "--discard-changes", "main")
    client.wait_until(lambda: [member["displayName"] for member in client.session["members"]] == ["Aouda", "Fogg"])
    assert [(card["displayName"], card["agentUuid"]) for card in client.cards] == [("Ishmael", expected_uuid)]


def test_live_run_is_named_from_a_branch_that_is_not_checked_out(environment, project, branch_context):
    log = environment.write_log(encode_recent_events(make_start_event(project, **branch_context)))
    client = environment.start_server("watch", log).connect_client().wait_until_loaded()
    with log.open("ab") as file:
        file.write(encode_recent_events(*make_run("a", "ishmael")))
    client.wait_until_shown(("Ishmael", "working")).wait_until(lambda: client.cards[0]["agentUuid"])
