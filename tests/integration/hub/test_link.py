"""The heartbeat of an extension's link, and the outcomes of commands that get no reply."""

import asyncio
import json
import os
import socket
from contextlib import asynccontextmanager

import pytest

from avatar_bridge.common.errors import CommandOutcomeUnknownError, CommandRejectedError, CopilotUnresponsiveError
from avatar_bridge.extension import protocol
from avatar_bridge.sources import heartbeat
from avatar_bridge.sources.base import Liveness
from avatar_bridge.sources.extension import ExtensionSource

PROMPT_COMMAND = {"type": "prompt", "text": "Dive"}


class FakeRelay:
    """The extension's end of the link."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def receive_command(self):
        return json.loads(await self.reader.readline())

    def send_reply(self, command, **outcome):
        reply = {"type": "bridge.reply", "data": {"requestId": command["requestId"], **outcome}}
        self.writer.write(json.dumps(reply, separators=(",", ":")).encode() + b"\n")


@asynccontextmanager
async def open_link():
    """Yield a source, the relay at the other end of its link, and a queue of the source's items."""
    source_streams, relay_streams = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    source = ExtensionSource(protocol.Hello(type="terminal", pid=os.getpid(), log_path="events.jsonl"), *source_streams)
    items = asyncio.Queue()

    async def collect_items():
        async for item in source.read_items():
            items.put_nowait(item)

    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        tasks.create_task(collect_items())
        yield source, FakeRelay(*relay_streams), items
        relay_streams[1].close()


async def test_unanswered_pings_mark_link_silent_until_any_reply(monkeypatch):
    monkeypatch.setattr(heartbeat, "PING_INTERVAL_SECONDS", 0.01)

    async with open_link() as (source, relay, items):
        assert await items.get() == Liveness("silent")
        assert not source.is_responsive
        pings = [await relay.receive_command() for _ in range(heartbeat.MAX_IDLE_INTERVALS)]
        relay.send_reply(pings[0], ok=False, error="the run is not running")  # as the relay of 0.2.0 does
        assert await items.get() == Liveness("live")
        assert source.recent_events.get_complete_lines() == b""


async def test_command_is_not_sent_after_unanswered_ping(monkeypatch):
    monkeypatch.setattr(protocol, "COMMAND_TIMEOUT_SECONDS", 0.01)

    async with open_link() as (source, relay, _):
        with pytest.raises(CopilotUnresponsiveError, match="nothing was sent"):
            await source.send_request(PROMPT_COMMAND)
        source.close()
        assert {json.loads(line)["type"] async for line in relay.reader} == {"ping"}


@pytest.mark.parametrize(
    ("command", "error_type", "message"),
    [
        (PROMPT_COMMAND, CommandOutcomeUnknownError, "outcome is unknown"),
        ({"type": "look"}, CommandRejectedError, "could not be read"),
    ],
)
async def test_timeout_after_ping_is_unknown_outcome_only_for_command_with_effects(
    monkeypatch, command, error_type, message
):
    async with open_link() as (source, relay, _):
        result = asyncio.create_task(source.send_request(command))
        ping = await relay.receive_command()
        monkeypatch.setattr(protocol, "COMMAND_TIMEOUT_SECONDS", 0.01)
        relay.send_reply(ping, ok=True)
        with pytest.raises(error_type, match=message):
            await result
