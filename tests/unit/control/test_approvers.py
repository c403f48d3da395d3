"""The registry of approvals extensions."""

import asyncio
from types import SimpleNamespace

from avatar_bridge.hub.terminals import ApproverRegistry


class FakeApprover:
    hello = SimpleNamespace(pid=1, session_id="session")

    def __init__(self):
        self.connected_event = asyncio.Event()
        self.disconnect_event = asyncio.Event()

    async def read_items(self):
        self.connected_event.set()
        yield []
        await self.disconnect_event.wait()


async def test_latest_approver_is_registered_until_it_disconnects():
    registry = ApproverRegistry()
    session = SimpleNamespace(extension=FakeApprover())
    old_approver, new_approver = FakeApprover(), FakeApprover()
    old_task = asyncio.create_task(registry.serve_approver(old_approver))
    new_task = asyncio.create_task(registry.serve_approver(new_approver))
    await new_approver.connected_event.wait()
    old_approver.disconnect_event.set()
    await old_task
    assert registry.find_approver(session) is new_approver
    new_approver.disconnect_event.set()
    await new_task
    assert registry.find_approver(session) is None
