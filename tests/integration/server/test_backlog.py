"""Bursts of events, and viewers that do not read their socket."""

import asyncio
from unittest.mock import Mock

from avatar_bridge.hub.hub import Hub
from avatar_bridge.sources.base import Loading, Source
from tests.support.builders import encode_log, encode_recent_events, make_run, make_tool_started
from tests.support.engine import decode_events
from tests.support.environment import TIMEOUT_SECONDS
from tests.support.socket_client import ClientState


def test_stalled_viewer_blocks_no_other_and_resynchronizes_with_snapshot(environment):
    call_ids = [str(index) for index in range(300)]
    server = environment.start_server("serve", "--cards", "instance")
    server.feed(encode_recent_events(*[*make_run(call_id) for call_id in call_ids]))
    reading, stalled = server.connect_client(), server.connect_client()
    message_prefixes = []
    apply_message = stalled.apply_message

    def record_message(text):
        message_prefixes.append(text[:17])
        apply_message(text)

    stalled.apply_message = record_message
    for path in map(str, range(150)):  # 40 MB of patches, which exceeds any socket buffer
        server.feed(encode_recent_events(*(make_tool_started(call_id, "t", "view", path=path) for call_id in call_ids)))
        reading.wait_until(lambda path=path: len(reading.cards) == 300 and reading.cards[-1]["activityLabel"] == path)
    stalled.wait_until(lambda: stalled.cards == reading.cards)
    assert '{"type":"snapshot' in message_prefixes


class BatchSource(Source):
    """Once `start_event` is set, yields one batch of new runs for each of `run_counts`."""

    def __init__(self, run_counts):
        self.start_event = asyncio.Event()
        self._run_counts = run_counts

    async def read_items(self):
        yield Loading(None)
        await self.start_event.wait()
        for batch_index, run_count in enumerate(self._run_counts):
            events = [*make_run(f"{batch_index}-{run_index}") for run_index in range(run_count)]
            yield decode_events(encode_log(events, first_index=100 * batch_index))


class FakeViewer(ClientState):
    policy = "instance"
    patch_count = 0

    def send_nowait(self, message, **_):
        self.patch_count += message.startswith(b'{"type":"patch"')
        self.apply_message(message)


async def publish_batches(monkeypatch, *run_counts):
    """Return a viewer that was subscribed during the batches, and the callbacks of the timers, which have not run."""
    source, viewer, timer_callbacks = BatchSource(run_counts), FakeViewer(), []
    session = Hub().sessions.create_session(None, None)
    source_task = session.attach_source(source)
    await session.wait_until_loaded(TIMEOUT_SECONDS)
    session.subscribe(viewer)

    def record_timer(_delay, callback):
        timer_callbacks.append(callback)
        return Mock()

    monkeypatch.setattr(asyncio.get_running_loop(), "call_later", record_timer)
    source.start_event.set()
    await source_task
    return viewer, timer_callbacks


async def test_burst_is_published_as_one_patch(monkeypatch):
    viewer, timer_callbacks = await publish_batches(monkeypatch, 20, 20, 20)
    # A timer that restarted with each batch would never fire during a long burst.
    assert (viewer.patch_count, len(timer_callbacks)) == (0, 1)
    timer_callbacks[0]()
    assert (viewer.patch_count, len(viewer.cards)) == (1, 60)


async def test_small_batch_is_published_at_once(monkeypatch):
    viewer, timer_callbacks = await publish_batches(monkeypatch, 1)
    assert (viewer.patch_count, len(viewer.cards), timer_callbacks) == (1, 1, [])
