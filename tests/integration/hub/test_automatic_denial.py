"""A permission that Copilot denies by itself never shows as a request."""

import asyncio

from avatar_bridge.hub import session as session_module
from tests.support.builders import make_event, make_permission_request, make_run, make_tool_started
from tests.support.in_process_sidecar import run_sidecar, wait_until


async def test_only_permission_that_stays_open_is_published(tmp_path, monkeypatch):
    has_unanswered_permission, request_received = session_module.has_unanswered_permission, asyncio.Event()

    def observe_batch(events):
        if is_unanswered := has_unanswered_permission(events):
            request_received.set()
        return is_unanswered

    monkeypatch.setattr(session_module, "has_unanswered_permission", observe_batch)
    async with run_sidecar(tmp_path) as sidecar:
        terminal = await sidecar.open_terminal(*make_run("a", "aouda"))
        page, published = terminal.page, []
        apply_message = page.apply_message
        page.apply_message = lambda message: (published.append(message), apply_message(message))
        terminal.feed(make_permission_request("a", "denied", "touch denied"))
        await request_received.wait()
        terminal.feed(
            make_event("permission.completed", "a", requestId="denied"),
            make_tool_started("a", "t", "view", path="next"),
        )
        await wait_until(lambda: page.find_card("Aouda")["activityLabel"] == "next")
        terminal.feed(make_permission_request("a", "open", "touch open"))
        await wait_until(lambda: any("touch open" in message for message in published))
        assert not any("touch denied" in message for message in published)
