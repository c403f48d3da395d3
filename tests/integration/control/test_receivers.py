"""With an in-process sidecar: which run or program receives a message, and which state the message gets."""

import pytest

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.control import delivery
from avatar_bridge.copilot.home import get_sessions_directory
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.hub import router
from avatar_bridge.hub.hub import Hub
from avatar_bridge.hub.request_handlers import RequestContext
from avatar_bridge.sources.base import Loading, Source
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.messages import registrations
from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_event,
    make_file_write,
    make_prompt,
    make_run,
    make_run_completed,
    make_session_start,
)
from tests.support.engine import decode_events
from tests.support.environment import create_sample_project
from tests.support.in_process_sidecar import run_sidecar, wait_until


@pytest.fixture
async def sidecar(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        yield sidecar


@pytest.fixture
def list_registered_kinds():
    def list_registered_kinds():
        with store.read_transaction() as db:
            return [controller.kind for controller in registrations.list_registrations(db)]

    store = Store()
    yield list_registered_kinds
    store.close()


async def test_message_goes_to_top_level_run_with_certain_name_and_receipt_confirms_it(sidecar):
    other_runs = [
        *make_run("nested", "aouda", spawned_by="a"),
        *make_run("unsure", "aouda-gauge"),
        *make_run("ended", "aouda"),
    ]
    terminal = await sidecar.open_terminal(
        *COORDINATOR, *make_run("a", "aouda"), *other_runs, make_run_completed("ended")
    )
    assert terminal.page.names == ["Aouda"] * 4
    await terminal.page.send_request("send", to="Aouda", text="Dive")
    assert await terminal.acknowledge_command() == {"type": "steer", "toolCallId": "a", "text": "Dive"}
    await wait_until(lambda: terminal.page.message_states == ["sent"])
    terminal.feed(make_prompt("a", "Dive"))
    await wait_until(lambda: terminal.page.message_states == ["delivered"])


async def test_card_targets_its_live_run_or_else_the_next_run(sidecar):
    terminal = await sidecar.open_terminal(
        *make_run("a", "aouda"), *make_run("b", "aouda"), *make_run("c", "aouda"), make_run_completed("c")
    )
    for card in "ca":
        await terminal.page.send_request("send", instanceId=f"instance-{card}", text=card)
    assert await terminal.acknowledge_command() == {"type": "steer", "toolCallId": "a", "text": "a"}
    await wait_until(lambda: terminal.page.message_states == ["waiting", "sent"])
    assert [message["aim"] for message in terminal.page.messages] == ["nextRun", "run"]


async def test_concurrent_run_is_preferred_after_rejection(sidecar, monkeypatch):
    monkeypatch.setattr(delivery, "_RECHECK_INTERVAL_SECONDS", 3600)
    terminal = await sidecar.open_terminal(*make_run("a", "aouda"), *make_run("b", "aouda"))
    await terminal.page.send_request("send", to="Aouda", text="Dive")
    assert [(await terminal.acknowledge_command(ok=ok))["toolCallId"] for ok in (False, True)] == ["b", "a"]


async def test_rejected_message_is_retried_without_an_event(sidecar, monkeypatch):
    monkeypatch.setattr(delivery, "_RECHECK_INTERVAL_SECONDS", 0.1)
    terminal = await sidecar.open_terminal(*make_run("a", "aouda"))
    await terminal.page.send_request("send", to="Aouda", text="Dive")
    assert [(await terminal.acknowledge_command(ok=ok))["toolCallId"] for ok in (False, False, True)] == ["a"] * 3


async def test_message_with_unknown_outcome_is_not_resent(sidecar):
    terminal = await sidecar.open_terminal(*make_run("a", "aouda"))
    for text in ("One", "Two"):
        await terminal.page.send_request("send", to="Aouda", text=text)
    assert [(await terminal.acknowledge_command(ok=ok))["text"] for ok in (None, True)] == ["One", "Two"]
    await wait_until(lambda: terminal.page.message_states == ["unknown", "sent"])


async def test_loading_session_changes_no_message_state(sidecar):
    terminal, other = await sidecar.open_terminal(*make_run("a", "aouda")), await sidecar.open_terminal(session="other")
    await terminal.page.send_request("send", to="Aouda", text="Dive")
    await terminal.acknowledge_command()
    terminal.feed(make_event("bridge.reset"), *make_run("a", "aouda"), make_run_completed("a"))
    await wait_until(lambda: terminal.page.session["loading"] is not None)
    await other.page.send_request("send", to="Scribe", text="Log")
    await wait_until(lambda: other.page.message_states == ["sent", "waiting"])
    terminal.feed(make_event("bridge.caught_up"))
    await wait_until(lambda: other.page.message_states == ["unknown", "waiting"])


async def test_program_receives_queued_messages_and_is_registered_only_while_connected(
    sidecar, list_registered_kinds, monkeypatch
):
    monkeypatch.setattr(delivery, "_RECHECK_INTERVAL_SECONDS", 3600)
    terminal = await sidecar.open_terminal()
    await terminal.page.send_request("send", to="Ralph", text="Watch")
    await wait_until(lambda: terminal.page.message_states == ["waiting"])
    program = await sidecar.connect_client(terminal.page.member_uuids["Ralph"], log="session")
    await wait_until(lambda: program.signals and terminal.page.message_states == ["delivered"])
    assert [(signal["text"], signal["state"]) for signal in program.signals] == [("Watch", "delivered")]
    assert list_registered_kinds() == ["program"]
    await program.socket.close()
    await wait_until(lambda: not list_registered_kinds())


async def test_loading_run_receives_no_message(sidecar):
    terminal, other = await sidecar.open_terminal(), await sidecar.open_terminal(session="other")
    terminal.feed(make_event("bridge.reset"), *make_run("a", "aouda"))
    await wait_until(lambda: terminal.page.session["loading"] is not None)
    await sidecar.connect_client(home=1)  # a session with no project
    await other.page.send_request("send", to="Aouda", text="Dive")
    await wait_until(lambda: other.page.message_states)
    assert other.page.message_states == ["waiting"]


async def test_card_keeps_its_project_and_work_tree_when_session_moves(sidecar):
    tree, other_project = (
        sidecar.project.parent / "tree",
        create_sample_project(sidecar.project.parent / "other_project"),
    )
    (link := sidecar.project / ".git/worktrees/tree").mkdir(parents=True)
    (link / "commondir").write_text("../..")
    tree.mkdir()
    (tree / ".git").write_text(f"gitdir: {link}", encoding="utf-8")
    terminal = await sidecar.open_terminal(make_session_start(tree), *make_run("a", "aouda"), make_run_completed("a"))
    page, original_ids = terminal.page, terminal.page.member_uuids
    program = await sidecar.connect_client(original_ids["Ralph"], log="session")
    await page.send_request("send", instanceId="instance-a", text="Before")
    terminal.feed(make_event("session.context_changed", cwd=str(other_project)))
    await wait_until(lambda: page.member_uuids.get("Aouda") not in (None, original_ids["Aouda"]))
    await page.send_request("send", instanceId="instance-a", text="After")
    assert "not a member" in (await program.send_request("send", to="Aouda", text="No"))["error"]
    await wait_until(lambda: len(page.messages) == 2)
    before, after = (
        [message[key] for key in ("toAgentUuid", "workTree", "fromAgentUuid")] for message in page.messages
    )
    assert before == after and after[:2] == [original_ids["Aouda"], get_project_key(tree)]


async def test_logged_run_does_not_block_program_and_replay_cannot_withdraw(sidecar):
    (log_path := get_sessions_directory() / "logged/events.jsonl").parent.mkdir(parents=True)
    log_path.write_bytes(encode_recent_events(make_session_start(sidecar.project, "logged"), *make_run("a", "aouda")))
    terminal, log_viewer = await sidecar.open_terminal(), await sidecar.connect_client(log="logged")
    await wait_until(lambda: log_viewer.statuses == [("Aouda", "working")] and log_viewer.cards[0]["agentUuid"])
    program = await sidecar.connect_client(terminal.page.member_uuids["Aouda"], log="session")
    await terminal.page.send_request("send", to="Aouda", text="Dive")
    await wait_until(lambda: program.signals)
    replay = await sidecar.connect_client(log="logged", replay=1)
    assert "does not work" in (await replay.send_request("withdraw", messageId=1))["error"]


async def test_receipt_is_recorded_after_session_moves_to_missing_directory(sidecar):
    terminal = await sidecar.open_terminal(make_session_start(sidecar.project), *make_run("a", "aouda"))
    await terminal.page.send_request("send", instanceId="instance-a", text="Dive")
    await terminal.acknowledge_command()
    terminal.feed(
        make_event("session.context_changed", cwd=str(sidecar.project.parent / "missing")), make_prompt("a", "Dive")
    )
    await wait_until(lambda: terminal.page.message_states == ["delivered"])


async def test_server_reports_missing_extension_and_missing_history(tmp_path):
    class FixedSource(Source):
        async def read_items(self):
            yield decode_events(encode_recent_events(*make_run("a", "aouda"), *make_file_write("a", "x.py")))
            yield Loading(None)

    async def send_request(kind, **fields):
        return await router.handle_request(RequestContext(hub, session), {"type": kind, **fields})

    hub = Hub()
    async with hub.run_services():
        session = hub.sessions.create_session(
            None, WorkingDirectoryTracker(create_sample_project(tmp_path / "nautilus"), "always")
        )
        await session.attach_source(FixedSource())
        await wait_until(lambda: session.stage.queries.get_run_record("instance-a").agent_id)
        await send_request("send", instanceId="instance-a", text="Dive")
        await wait_until(lambda: b"not connected to Copilot" in hub.dispatcher.message_lists.get(session, b""))
        assert (await send_request("writers", path="X.py"))["matches"]["instanceIds"] == ["instance-a"]
        assert "Aouda" in [track["displayName"] for track in (await send_request("timeline"))["tracks"]]
        hub.has_history = False
        with pytest.raises(BridgeError, match="does not work"):
            await send_request("history")
