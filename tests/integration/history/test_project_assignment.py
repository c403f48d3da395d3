"""A session keeps its project when its directory is moved or removed."""

import shutil

import pytest

from tests.support.builders import encode_recent_events, make_event, make_run, make_run_completed
from tests.support.environment import create_sample_project
from tests.support.history import count_runs_by_agent, create_first_commit, run_git

pytestmark = pytest.mark.usefixtures("require_git")


def write_session_log(environment, directory, commit=None, repository_root=None):
    context = {"cwd": str(directory), "gitRoot": str(repository_root or directory), "headCommit": commit}
    start = make_event("session.start", sessionId=directory.name, context=context)
    return environment.write_log(
        encode_recent_events(
            start, *make_run(directory.name, "aouda"), make_run_completed(directory.name), seconds_ago=60
        ),
        directory.name,
    )


@pytest.mark.parametrize("is_indexed_before_move", [True, False])
def test_a_moved_repository_keeps_its_uuids_history_and_messages(environment, is_indexed_before_move):
    create_first_commit(environment.project)
    log = write_session_log(environment, environment.project)
    uuids = environment.get_member_uuids()
    environment.run_command("send", "Aouda", "Hello")
    if is_indexed_before_move:
        environment.run_command("history")
    moved = environment.project.rename(environment.home / "moved")
    assert environment.get_member_uuids(moved) == uuids
    assert (
        count_runs_by_agent(environment, cwd=moved)
        == count_runs_by_agent(environment, "--import", cwd=moved)
        == {"Aouda": 1}
    )
    assert [message["workTree"] for message in environment.run_json("messages", cwd=moved)["messages"]] == [str(moved)]
    assert environment.run_json("cards", log, cwd=moved)["cards"][0]["agentUuid"] == uuids["Aouda"]
    moved.rename(environment.project)
    assert (environment.get_member_uuids(), count_runs_by_agent(environment)) == (uuids, {"Aouda": 1})


@pytest.mark.parametrize("is_opened_before_indexing", [True, False])
def test_the_page_has_the_team_of_a_repository_that_has_moved(environment, is_opened_before_indexing):
    write_session_log(environment, environment.project, create_first_commit(environment.project))
    environment.run_command("history")
    environment.project = environment.project.rename(environment.home / "moved")
    if is_opened_before_indexing:
        environment.connect_client(environment.get_page_url(environment.home), log="naut").wait_until_shown(
            ("aouda", "done")
        )
    environment.run_command("history")
    environment.connect_client(log="naut").wait_until_shown(("Aouda", "done"))


def test_repository_moved_before_registration_is_found_by_session_commits(environment):
    uuids = environment.get_member_uuids()
    write_session_log(environment, environment.project, create_first_commit(environment.project))
    moved = environment.project.rename(environment.home / "moved")
    assert count_runs_by_agent(environment, cwd=moved) == {"Aouda": 1}
    assert environment.get_member_uuids(moved) == uuids


def test_second_clone_and_unrelated_repository_take_over_nothing(environment):
    write_session_log(environment, environment.project, create_first_commit(environment.project))
    uuids = environment.get_member_uuids()
    environment.run_command("history")
    run_git(environment.home, "clone", "-q", environment.project, "clone")
    assert environment.get_member_uuids(environment.home / "clone") != uuids
    create_first_commit(other := create_sample_project(environment.home / "other"))
    environment.project.rename(environment.home / "away")
    assert (
        count_runs_by_agent(environment, cwd=other)
        == count_runs_by_agent(environment, cwd=environment.home / "clone")
        == {}
    )


@pytest.mark.parametrize("removal", ["removed", "only deleted", "subdirectory"])
def test_sessions_of_missing_directory_are_assigned_to_its_repository(environment, removal):
    commit, work_tree = create_first_commit(environment.project), environment.home / "tree"
    run_git(environment.project, "worktree", "add", "-q", work_tree)
    if removal == "subdirectory":
        write_session_log(environment, environment.project / "old/web", repository_root=environment.project)
    elif removal == "removed":
        write_session_log(environment, work_tree, commit)
        run_git(environment.project, "worktree", "remove", work_tree)
    else:
        write_session_log(environment, work_tree)
        shutil.rmtree(work_tree, onerror=lambda *_: None)
    assert count_runs_by_agent(environment) == {"Aouda": 1}


def test_orphaned_session_is_listed_only_with_all_until_import_assigns_it(environment, query_groups):
    log = write_session_log(environment, environment.home / "missing")
    assert (count_runs_by_agent(environment), count_runs_by_agent(environment, "--all")) == ({}, {"aouda": 1})
    assert count_runs_by_agent(environment, "--import", log, "--project", ".") == {"Aouda": 1}
    log.write_bytes(log.read_bytes() + encode_recent_events(*make_run("b", "scribe")))
    assert query_groups("project", "--all", measure="runs") == {str(environment.project): 2}
    other = create_sample_project(environment.home / "other")
    assert count_runs_by_agent(environment, "--import", log, "--project", other) == {"Aouda": 1, "Scribe": 1}
    assert count_runs_by_agent(environment) == {}
