"""Who may connect, and what each may do."""

import asyncio
import gc
import json
import os
import time
from types import SimpleNamespace

import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection

from avatar_bridge.common.processes import get_own_process_tag
from avatar_bridge.server import auth, unlocking
from avatar_bridge.server.auth import TokenAuthenticator, hash_secret, is_same_origin
from avatar_bridge.server.client import load_address
from avatar_bridge.server.unlocking import UnlockRegistry
from avatar_bridge.server.viewer import Viewer
from tests.support.builders import make_permission_request, make_run, make_run_completed
from tests.support.http_client import send_get_request
from tests.support.in_process_sidecar import run_sidecar, wait_until

RUN_EVENTS = [*make_run("a", "aouda"), *make_run("b", "ned-land"), make_run_completed("b"), *make_run("c", "scout")]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    for module in (auth, unlocking):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
async def sidecar(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        yield sidecar


@pytest.mark.parametrize(
    ("hosts", "origins", "expected"),
    [
        (["[::1]:80"], ["http://[::1]:80"], True),
        (["LOCALHOST"], [], True),
        ([], [], False),
        (["localhost", "localhost"], [], False),
        (["localhost.test"], [], False),
        (["localhost"], ["https://localhost"], False),
        (["localhost"], ["http://localhost", "null"], False),
    ],
)
def test_request_needs_one_loopback_host_and_no_foreign_origin(hosts, origins, expected):
    assert is_same_origin(hosts, origins) is expected


def test_ticket_is_valid_once_and_for_one_minute(clock):
    authenticator = TokenAuthenticator("token")
    first, second, third = (authenticator.issue_ticket() for _ in range(3))
    clock.now += 59
    assert [authenticator.redeem_ticket(ticket) for ticket in (first, first, second, "", "token")] == [
        "token",
        None,
        "token",
        None,
        None,
    ]
    clock.now += 2
    assert authenticator.redeem_ticket(third) is None


@pytest.mark.parametrize(
    ("seconds", "wrong_attempt_count", "is_valid"), [(299, 4, True), (301, 0, False), (0, 5, False)]
)
def test_typed_code_expires_after_five_minutes_or_five_attempts(clock, seconds, wrong_attempt_count, is_valid):
    (registry := UnlockRegistry()).add_code(hash_secret("ABCD2345"), True)
    clock.now += seconds
    assert [registry.redeem_code("WRONG") for _ in range(wrong_attempt_count)] == [None] * wrong_attempt_count
    assert registry.is_valid_key(registry.redeem_code("abcd-2345") or "") is is_valid
    assert registry.redeem_code("ABCD2345") is None


def test_latest_64_codes_and_keys_are_valid_and_each_change_is_saved():
    saved = []
    registry = UnlockRegistry(save_digests=lambda codes, keys: saved.append((list(codes), list(keys))))
    for number in range(65):
        registry.add_code(hash_secret(str(number)), False)
    assert saved[-1] == ([hash_secret(str(number)) for number in range(1, 65)], [])
    first, *keys = (registry.redeem_code(str(number)) for number in range(65))
    assert (first, registry.redeem_code("1"), saved[-1]) == (None, None, ([], list(map(hash_secret, keys))))
    registry.add_code(hash_secret("LAST"), False)
    keys.append(registry.redeem_code("LAST"))
    assert list(map(registry.is_valid_key, keys)) == [False] + [True] * 64


async def test_http_status_states_the_reason_for_refusal(sidecar):
    terminal, token = await sidecar.open_terminal(), sidecar.address.token
    ping = f"/ping?token={token}&log=session"
    for path, headers, expected_status in [
        (ping, {}, 200),
        (ping, {"X-Agent-Id": terminal.page.member_uuids["Aouda"].upper()}, 200),
        (ping, {"X-Agent-Id": "nobody"}, 403),
        (ping, {"X-Agent-Id": ""}, 403),
        (ping, {"Origin": "null"}, 403),
        (f"{ping}&cards=all", {}, 400),
        (f"{ping}-that-is-not", {}, 404),
        (f"/ping?token={token[:-1]}", {}, 403),
        (f"/ping?token={sidecar.address.link_key}", {}, 403),
        ("/", {}, 200),
        ("/none", {}, 404),
    ]:
        status, _ = await asyncio.to_thread(send_get_request, sidecar.address.port, path, **headers)
        assert status == expected_status, (path, headers)


@pytest.mark.parametrize("hello_overrides", [{"key": "another"}, {"role": "sidecar"}, {"proof": ""}, {"proof": "é"}])
async def test_wrong_proof_gets_no_token(sidecar, hello_overrides):
    assert await (await sidecar.connect_link("terminal", **hello_overrides)).receive_message() is None
    assert load_address().terminals == []


@pytest.mark.parametrize(("kind", "is_kept"), [("hold", True), ("visit", False)])
async def test_token_survives_restart_only_if_a_process_displays_it(tmp_path, kind, is_kept):
    async with run_sidecar(tmp_path) as first:
        for pid in (os.getpid(), os.getpid(), 2**31 - 1):
            assert await (await first.connect_link(kind, pid=pid)).receive_message() == {}
        assert load_address().terminals == [get_own_process_tag()] * is_kept
    async with run_sidecar(tmp_path) as second:
        assert (second.address.token == first.address.token) is is_kept


@pytest.mark.parametrize("is_kept", [True, False])
async def test_unlock_key_is_valid_as_long_as_the_token(tmp_path, is_kept):
    async with run_sidecar(tmp_path) as first:
        key = await (await first.open_terminal()).unlock()
    if not is_kept:
        load_address()._replace(terminals=[]).save()
    async with run_sidecar(tmp_path) as second:
        page = await second.connect_client(home=1)
        assert "error" in await page.send_request("unlock", key="wrong")
        assert ("error" not in await page.send_request("unlock", key=key)) is is_kept


async def test_only_unlocked_page_acts_as_the_user(sidecar):
    terminal = await sidecar.open_terminal()
    other = await sidecar.connect_client(log="session")
    await terminal.unlock()
    for kind, fields in (("interrupt", {}), ("answer", {"requestId": "r", "choice": "allow"})):
        assert "only an unlocked page" in (await other.send_request(kind, **fields))["error"]
    for page, request, command in [
        (
            other,
            {"message_type": "prompt", "text": "Go"},
            {"type": "prompt", "text": "Message sent with avatar-bridge: Go"},
        ),
        (terminal.page, {"message_type": "prompt", "text": "Go"}, {"type": "prompt", "text": "Go"}),
    ]:
        assert await asyncio.gather(page.send_request(**request), terminal.acknowledge_command()) == [
            {"type": "reply", "id": None},
            command,
        ]
    reply, command = await asyncio.gather(terminal.page.send_request("interrupt"), terminal.acknowledge_command())
    assert (command["type"], reply["interrupted"]["isQueueKept"]) == ("interrupt", False)
    assert "has ended" in (await terminal.page.send_request("interrupt", logId="missing"))["error"]


async def test_prompt_command_is_prefixed_and_goes_to_the_terminal_of_its_directory(sidecar):
    terminal = await sidecar.open_terminal()
    assert (
        await (
            await sidecar.connect_link("prompt", folder=str(sidecar.project.parent / "other"), text="Go")
        ).receive_message()
        == {}
    )
    client = await sidecar.connect_link("prompt", folder=str(sidecar.project), text="Go")
    assert (await terminal.acknowledge_command())["text"] == "Message sent with avatar-bridge: Go"
    assert (await client.receive_message())["logId"] == "session"


async def test_permission_is_answered_only_through_approvals_extension(sidecar):
    terminal = await sidecar.open_terminal(*RUN_EVENTS, request := make_permission_request("a", "r", "make"))
    await terminal.unlock()
    allow = {"message_type": "answer", "requestId": "r", "choice": "allow"}
    refusal, _ = await asyncio.gather(terminal.page.send_request(**allow), terminal.acknowledge_command(found=request))
    assert "--approvals" in refusal["error"]
    approver = await sidecar.connect_link("approvals", sessionId="session")
    while (
        await asyncio.gather(
            terminal.page.send_request("look", requestId="r"), terminal.acknowledge_command(found=request)
        )
    )[0]["dialog"]["barred"]:
        pass
    reply, _, command = await asyncio.gather(
        terminal.page.send_request(**allow), terminal.acknowledge_command(found=request), approver.acknowledge_command()
    )
    assert "error" not in reply and command["response"] == {"kind": "approve-once"}


async def test_program_may_only_send_and_withdraw_its_own_messages(sidecar):
    terminal = await sidecar.open_terminal(*RUN_EVENTS)
    key, program = (
        await terminal.unlock(),
        await sidecar.connect_client(terminal.page.member_uuids["Ralph"], log="session"),
    )
    for kind, fields in [("unlock", {"key": key}), ("stop", {"instanceId": "instance-a"}), ("showCode", {})]:
        assert "only the user" in (await program.send_request(kind, **fields))["error"]
    user_message_id, program_message_id = [
        (await sender.send_request("send", to="Scribe", text="Log"))["messageId"] for sender in (terminal.page, program)
    ]
    assert "of yours" in (await program.send_request("withdraw", messageId=user_message_id))["error"]
    assert "error" not in await program.send_request("withdraw", messageId=program_message_id)
    await wait_until(lambda: terminal.page.message_states == ["waiting", "withdrawn"])
    assert [message["fromName"] for message in terminal.page.messages] == ["You", "Ralph"]


async def test_stop_needs_live_run_and_send_needs_team_member(sidecar):
    terminal = await sidecar.open_terminal(*RUN_EVENTS)
    for kind, fields, error in [
        ("stop", {"instanceId": "instance-b"}, "already ended"),
        ("stop", {"instanceId": "none"}, "no such run"),
        ("send", {"instanceId": "instance-c", "text": "x"}, "not a team member"),
        ("send", {"instanceId": "instance-b", "aim": "run", "text": "x"}, "has ended"),
        ("send", {"to": "Aouda", "aim": "run", "text": "x"}, "give `instanceId`"),
        ("send", {"text": "x"}, "has no recipient"),
        ("play", {}, "does not work in a live session"),
    ]:
        assert error in (await terminal.page.send_request(kind, **fields))["error"]
    _, command = await asyncio.gather(
        terminal.page.send_request("stop", instanceId="instance-a"), terminal.acknowledge_command()
    )
    assert command.items() >= {"type": "cancel", "toolCallId": "a", "spawnerToolCallId": None}.items()


async def test_reconnects_leak_no_objects_or_tasks(sidecar):
    def count_live_objects():
        gc.collect()
        return sum(type(instance) in (Viewer, ServerConnection) for instance in gc.get_objects()), len(
            asyncio.all_tasks()
        )

    terminal = await sidecar.open_terminal(*RUN_EVENTS)
    before = count_live_objects()
    for number in range(80):  # more than may be connected at once
        headers = {"X-Agent-Id": terminal.page.member_uuids["Ralph"]} if number % 2 else {}
        async with connect(sidecar.get_socket_url(log="session"), additional_headers=headers, proxy=None) as connection:
            assert len(json.loads(await connection.recv())["cards"]) == 3
            if number % 3 == 0:
                connection.transport.abort()
    # A loop's variable may still hold the last viewer and its connection.
    await wait_until(lambda: (after := count_live_objects())[0] <= before[0] + 2 and after[1] <= before[1])
