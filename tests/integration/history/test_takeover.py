"""A takeover is undone when the missing directory returns."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from avatar_bridge.cli.indexing import update_history
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.messages import message_queue
from avatar_bridge.storage.messages.delivery import process_queue
from avatar_bridge.storage.messages.registrations import MessageTarget, Receiver
from tests.support.builders import encode_recent_events, make_event, make_run, make_run_completed
from tests.support.environment import create_sample_project, wait_until
from tests.support.history import count_runs_by_agent, create_first_commit, run_git

pytestmark = pytest.mark.usefixtures("require_git")


class Workspace:
    """A repository and its store, with methods that do what the commands do."""

    def __init__(self, environment, store):
        self.environment, self.store = environment, store
        self.original = environment.project
        self.commit = create_first_commit(environment.project)

    def create_clone(self, name="clone"):
        run_git(self.environment.home, "clone", "-q", self.original, name)
        return self.environment.home / name

    def move_directory(self, directory, name):
        return directory.rename(self.environment.home / name)

    def write_session(self, directory, name, commit=None):
        context = {"cwd": str(directory), "gitRoot": str(directory), "headCommit": commit or self.commit}
        start = make_event("session.start", sessionId=name, context=context)
        return self.environment.write_log(
            encode_recent_events(start, *make_run(name, "aouda"), make_run_completed(name), seconds_ago=60), name
        )

    def update_history(self, directory=None):
        if directory:
            agent_store.load_team(directory, self.store)
        update_history(self.store)

    def send_message(self, directory, text):
        team = agent_store.load_team(directory, self.store)
        with self.store.write_transaction() as db:
            target = MessageTarget(
                agent_store.resolve_recipient(db, team, "Aouda"), work_tree=get_project_key(directory)
            )
            message_queue.enqueue_message(db, agent_store.get_or_create_user_sender(db, directory), target, text)

    def add_earlier_name(self, directory, name):
        member = agent_store.load_team(directory, self.store).roster.find_by_name("Aouda")
        with self.store.write_transaction() as db:
            agent_store.rename_agent(db, member, name)

    def get_state(self, directory):
        with self.store.read_transaction() as db:
            assert not db.execute("PRAGMA foreign_key_check").fetchall()

            def select_rows(query):
                return sorted(map(tuple, db.execute(query, [get_project_key(directory)])))

            return {
                "agents": {agent.name: agent for agent in agent_store.list_stored_agents(db, directory)},
                "messages": message_queue.list_messages(db, directory),
                "sessions": [name for (name,) in select_rows("SELECT session_id FROM sessions WHERE project = ?")],
                "runs": select_rows("SELECT session_id, who FROM runs WHERE project = ? AND kind = 'run'"),
                "spending": select_rows("SELECT session_id, who FROM spending WHERE project = ? AND runs"),
            }


@pytest.fixture
def workspace(environment, monkeypatch):
    for name in ("COPILOT_HOME", "AVATAR_BRIDGE_HOME"):
        monkeypatch.setenv(name, environment.env[name])
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    monkeypatch.setattr("logging.basicConfig", lambda **options: None)
    with closing(Store()) as store:
        workspace = Workspace(environment, store)
        workspace.log = workspace.write_session(environment.project, "first")
        workspace.send_message(environment.project, "For the original")
        workspace.add_earlier_name(environment.project, "Princess")
        workspace.update_history(environment.project)
        workspace.initial_state = workspace.get_state(environment.project)
        yield workspace


@pytest.mark.parametrize(
    ("command", "directory"), [(["history", "--all"], "."), (["team"], "clone"), (["messages"], "nautilus")]
)
def test_any_command_undoes_the_takeover(environment, workspace, command, directory):
    clone = workspace.create_clone()
    moved_directory = workspace.move_directory(workspace.original, "away")
    assert count_runs_by_agent(environment, cwd=clone) == {"Aouda": 1}
    moved_directory.rename(workspace.original)
    environment.run_command(*command, cwd=environment.home / directory)
    assert workspace.get_state(workspace.original) == workspace.initial_state
    assert workspace.get_state(clone)["runs"] == []


def test_the_sidecar_undoes_the_takeover(environment, workspace):
    clone = workspace.create_clone()
    moved_directory = workspace.move_directory(workspace.original, "away")
    workspace.update_history(clone)
    moved_directory.rename(workspace.original)
    environment.connect_client(environment.get_page_url(environment.home))
    wait_until(lambda: workspace.get_state(workspace.original) == workspace.initial_state)


@pytest.mark.parametrize("interim_change", ["logs are deleted", "an empty mount point stays"])
def test_original_and_clone_keep_rows_added_during_takeover(workspace, interim_change):
    original, clone = workspace.original, workspace.create_clone()
    workspace.write_session(original, "unread")
    moved_directory = workspace.move_directory(original, "away")
    if interim_change == "an empty mount point stays":
        original.mkdir()
    workspace.write_session(clone, "in-clone")
    workspace.update_history(clone)
    workspace.send_message(clone, "For the clone")
    workspace.add_earlier_name(clone, "Widow")
    if interim_change == "logs are deleted":
        shutil.rmtree(workspace.environment.copilot_home)
    else:
        original.rmdir()
    moved_directory.rename(original)
    workspace.update_history(clone)
    state, clone_state = workspace.get_state(original), workspace.get_state(clone)
    aouda, clone_aouda = state["agents"]["Aouda"], clone_state["agents"]["Aouda"]
    assert (state["agents"], state["messages"]) == (
        workspace.initial_state["agents"],
        workspace.initial_state["messages"],
    )
    assert state["runs"] == state["spending"] == [("first", aouda.agent_id), ("unread", aouda.agent_id)]
    assert clone_state["runs"] == clone_state["spending"] == [("in-clone", clone_aouda.agent_id)]
    assert clone_aouda.earlier_names == ("Widow",)
    assert [(message["text"], message["workTree"]) for message in clone_state["messages"]] == [
        ("For the clone", str(clone))
    ]


def test_undone_takeover_restores_agents_of_clone(workspace):
    clone = workspace.create_clone()
    workspace.write_session(clone, "in-clone")
    workspace.send_message(clone, "For the clone")
    workspace.add_earlier_name(clone, "Widow")
    workspace.update_history(clone)
    initial_clone_state = workspace.get_state(clone)
    with workspace.store.write_transaction() as db:  # as if git had not reported its first commit yet
        db.execute("UPDATE projects SET origin = NULL WHERE path = ?", [get_project_key(clone)])
    moved_directory = workspace.move_directory(workspace.original, "away")
    workspace.update_history(clone)
    assert workspace.get_state(clone)["sessions"] == ["first", "in-clone"]
    moved_directory.rename(workspace.original)
    workspace.update_history()
    assert (workspace.get_state(workspace.original), workspace.get_state(clone)) == (
        workspace.initial_state,
        initial_clone_state,
    )


def test_clone_cannot_claim_message_after_original_returns(workspace):
    clone = workspace.create_clone()
    moved_directory = workspace.move_directory(workspace.original, "away")
    workspace.update_history(clone)
    moved_directory.rename(workspace.original)
    receiver = Receiver(
        "run", "run", workspace.initial_state["agents"]["Aouda"].agent_id, 1, True, get_project_key(clone)
    )
    with workspace.store.write_transaction() as db:
        assert not process_queue(
            db,
            attempt_results={},
            own_receivers=[receiver],
            runs=[],
            projects=[],
            is_shared_sidecar=True,
            has_all_runs=True,
        ).claims


def test_chain_of_moves_back_to_original_path_keeps_all_rows(workspace):
    directory = workspace.original
    for name in ("second", "third", "second", "nautilus"):
        directory = workspace.move_directory(directory, name)
        workspace.write_session(directory, f"in-{name}")
        workspace.update_history(directory)
    state = workspace.get_state(directory)
    assert (state["agents"], state["messages"]) == (
        workspace.initial_state["agents"],
        workspace.initial_state["messages"],
    )
    assert state["sessions"] == ["first", "in-nautilus", "in-second", "in-third"]
    assert {agent_key for _, agent_key in state["runs"]} == {state["agents"]["Aouda"].agent_id}


@pytest.mark.parametrize("order", [("nautilus", "second"), ("second", "nautilus")])
def test_a_chain_of_takeovers_is_undone_in_any_order(workspace, order):
    second, third = workspace.create_clone("second"), workspace.create_clone("third")
    workspace.move_directory(workspace.original, "nautilus-away")
    workspace.write_session(second, "in-second")
    workspace.update_history(second)
    workspace.move_directory(second, "second-away")
    workspace.update_history(third)
    assert workspace.get_state(third)["sessions"] == ["first", "in-second"]
    for name in order:
        workspace.move_directory(workspace.environment.home / f"{name}-away", name)
        workspace.update_history()
    assert workspace.get_state(workspace.original) == workspace.initial_state
    state = workspace.get_state(second)
    assert state["runs"] == [("in-second", state["agents"]["Aouda"].agent_id)]
    assert workspace.get_state(third)["sessions"] == []


@pytest.mark.parametrize("is_move_seen_first", [True, False])
@pytest.mark.parametrize("successor", ["different repository", "new clone"])
def test_new_repository_at_old_path_takes_over_nothing(environment, workspace, successor, is_move_seen_first):
    moved = workspace.move_directory(workspace.original, "moved")
    if is_move_seen_first:
        workspace.update_history(moved)
    if successor == "new clone":
        run_git(environment.home, "clone", "-q", moved, workspace.original)
    else:
        (create_sample_project(workspace.original) / "other.txt").touch()
        create_first_commit(workspace.original)
        workspace.log.write_bytes(workspace.log.read_bytes() + b"\n")  # so that it is read again
    workspace.update_history(moved)
    workspace.update_history(workspace.original)
    workspace.update_history(moved)
    state = workspace.get_state(moved)
    assert (state["agents"], state["runs"]) == (workspace.initial_state["agents"], workspace.initial_state["runs"])
    assert workspace.get_state(workspace.original)["runs"] == []


def test_the_original_returns_after_a_different_repository_had_its_path(workspace):
    clone = workspace.create_clone()
    moved_directory = workspace.move_directory(workspace.original, "away")
    workspace.update_history(clone)
    (create_sample_project(workspace.original) / "other.txt").touch()
    create_first_commit(workspace.original)
    workspace.update_history(workspace.original)
    workspace.move_directory(workspace.original, "other")
    moved_directory.rename(workspace.original)
    workspace.update_history(workspace.original)
    assert workspace.get_state(workspace.original) == workspace.initial_state


def test_returned_directory_gets_its_orphaned_sessions_back(workspace):
    clone = workspace.create_clone()
    workspace.write_session(clone, "orphan")
    moved_directory = workspace.move_directory(clone, "away")
    workspace.update_history(workspace.original)
    assert workspace.get_state(workspace.original)["sessions"] == ["first", "orphan"]
    moved_directory.rename(clone)
    workspace.update_history()
    state = workspace.get_state(clone)
    assert state["runs"] == [("orphan", state["agents"]["Aouda"].agent_id)]
    assert workspace.get_state(workspace.original) == workspace.initial_state


def test_spellings_of_a_windows_path_are_one_project(workspace):
    for index, path in enumerate((r"c:\x", r"C:\x", "c:/x", "C:/X/", r"D:\x")):
        workspace.write_session(path, f"windows-{index}", "0" * 40)
    workspace.update_history()
    with closing(sqlite3.connect(workspace.store.path)) as db:
        rows = db.execute("SELECT project, count(*) FROM sessions WHERE stray GROUP BY 1").fetchall()
    assert rows == [(r"C:\x", 4), (r"D:\x", 1)]
