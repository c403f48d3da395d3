"""Delivers each queued message at most once, to a run or to a program.

The queue and its rules are in `storage`. This module supplies the receivers, sends the messages that the store has
claimed for them, and reports the result of each attempt back.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

import msgspec

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.errors import BridgeError, CommandRejectedError, CopilotUnresponsiveError
from avatar_bridge.common.ids import AgentId, get_project_key
from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.control.interfaces import CommandChannel, ControlledSession
from avatar_bridge.control.late_answers import index_done_runs_by_late_prompt
from avatar_bridge.engine.views.run_records import RunRecord
from avatar_bridge.schema.messages import MessageState
from avatar_bridge.schema.protocol import ListedSignal, Messages, Signal
from avatar_bridge.storage.async_store import STORE_RETRY_DELAY_SECONDS, AsyncStore
from avatar_bridge.storage.database import StoreError
from avatar_bridge.storage.messages.delivery import AttemptResult, QueueResult, process_queue
from avatar_bridge.storage.messages.late_messages import find_unforwarded_receipts
from avatar_bridge.storage.messages.message_queue import ClaimedMessage, add_delivery_note
from avatar_bridge.storage.messages.registrations import Receiver

logger = logging.getLogger(__name__)

_DEBOUNCE_SECONDS = 0.02
# While a message is pending, it can expire with no event, and a run that rejected it may accept it later.
_RECHECK_INTERVAL_SECONDS = 5

type _SendMessage = Callable[[ClaimedMessage], Awaitable[MessageState]]
type _SendBytes = Callable[[bytes], Awaitable[None]]


class MessageDispatcher:
    """Processes the message queue for `sessions`, a live collection, whenever `wakeup_event` is set.

    `message_lists` has the encoded `messages` message of each session, and `on_lists_updated` is called after each
    update. `is_shared_sidecar` is false for a private server, which does not register its runs in the store.
    """

    def __init__(
        self,
        store: AsyncStore,
        sessions: Iterable[ControlledSession],
        on_lists_updated: Callable[[], None],
        *,
        is_shared_sidecar: bool,
    ) -> None:
        self.wakeup_event = AutoResetEvent()
        self.message_lists: dict[ControlledSession, bytes] = {}
        self._store = store
        self._sessions = sessions
        self._on_lists_updated = on_lists_updated
        self._is_shared_sidecar = is_shared_sidecar
        self._programs: dict[Receiver, _SendMessage] = {}
        # By run key. A run that rejected a message gets no queued message until this monotonic time.
        self._backoff_deadlines: dict[str, float] = {}
        self._unsaved_results: dict[int, AttemptResult] = {}  # by message id

    def register_program(self, agent_id: AgentId, send: _SendBytes) -> Callable[[], None]:
        """Deliver the messages for `agent_id` through `send`, and return a function that ends the registration."""
        controller = Receiver(f"program/{id(send)}", "program", agent_id, time.time(), accepts_queued_messages=True)
        self._programs[controller] = partial(_send_to_program, send)
        self.wakeup_event.set()

        def unregister_program() -> None:
            del self._programs[controller]
            self.wakeup_event.set()

        return unregister_program

    async def run(self) -> None:
        """Deliver messages until cancelled."""
        timeout_seconds = None
        async with asyncio.TaskGroup() as task_group:
            while True:
                await self.wakeup_event.wait_and_clear(timeout_seconds)
                await asyncio.sleep(_DEBOUNCE_SECONDS)
                try:
                    queue_result, receivers = await self._process_queue()
                except StoreError:
                    timeout_seconds = STORE_RETRY_DELAY_SECONDS
                    continue
                for claim in queue_result.claims:
                    task_group.create_task(self._attempt_delivery(claim, receivers[claim.receiver]))
                await self._update_message_lists(queue_result)
                timeout_seconds = _RECHECK_INTERVAL_SECONDS if queue_result.has_pending_messages else None

    async def _process_queue(self) -> tuple[QueueResult, dict[Receiver, _SendMessage]]:
        """Run one transaction on the queue. Return its result, and the receivers that its claims refer to."""
        now = time.monotonic()
        self._backoff_deadlines = {key: deadline for key, deadline in self._backoff_deadlines.items() if deadline > now}
        receivers = dict(self._programs)
        runs: list[RunRecord] = []
        for session in self._sessions:
            if session.source.kind in ("live", "log") and not session.is_loading:
                session_runs = session.stage.queries.list_recent_run_records()
                runs += session_runs
                receivers |= self._build_run_receivers(session, session_runs)
        attempt_results = dict(self._unsaved_results)
        queue_result = await self._store.write(
            partial(
                process_queue,
                attempt_results=attempt_results,
                own_receivers=list(receivers),
                runs=runs,
                projects={*get_projects(session) for session in self._sessions},
                is_shared_sidecar=self._is_shared_sidecar,
                has_all_runs=not any(session.is_loading for session in self._sessions),
            )
        )
        # More attempts may have ended during the transaction.
        self._unsaved_results = dict(self._unsaved_results.items() - attempt_results.items())
        return queue_result, receivers

    def _build_run_receivers(self, session: ControlledSession, runs: list[RunRecord]) -> dict[Receiver, _SendMessage]:
        """Return the live team members among `runs`, each with the function that sends it a message."""
        extension = session.extension
        # The messages for an unresponsive Copilot stay in the store, where they can be withdrawn.
        if session.source.kind != "live" or (extension and not extension.is_responsive):
            return {}
        receivers: dict[Receiver, _SendMessage] = {}
        for run in runs:
            if not run.is_live or not run.agent_id:
                continue
            is_eligible = extension is not None and run.is_name_certain and not run.is_nested
            controller = Receiver(
                run.key,
                "run",
                run.agent_id,
                run.activated_at,
                accepts_queued_messages=is_eligible and run.key not in self._backoff_deadlines,
                work_tree=get_work_tree_key(session, run),
                task=run.task if session.has_log_file else None,
            )
            receivers[controller] = partial(_send_to_run, extension, run)
        return receivers

    async def _attempt_delivery(self, claim: ClaimedMessage, send: _SendMessage) -> None:
        """Send the message of `claim`, and keep the result for the next transaction."""
        try:
            result = AttemptResult(await send(claim))
        except CopilotUnresponsiveError:
            result = AttemptResult("waiting")
        except CommandRejectedError as error:
            result = AttemptResult("waiting", str(error))
            self._backoff_deadlines[claim.receiver.receiver_id] = time.monotonic() + _RECHECK_INTERVAL_SECONDS
        except BridgeError:
            result = AttemptResult("unknown")
        logger.info("message.attempted id=%d state=%s", claim.message["id"], result.state)
        self._unsaved_results[claim.message["id"]] = result
        self.wakeup_event.set()

    async def _update_message_lists(self, queue_result: QueueResult) -> None:
        late_receipts: dict[int, str] = {}
        if any(
            map(index_done_runs_by_late_prompt, self._sessions)
        ):  # a late answer is rare, so this usually saves a query
            with suppress(StoreError):
                late_receipts = await self._store.read(find_unforwarded_receipts)
        self.message_lists = {
            session: _encode_message_list(session, queue_result, late_receipts)
            for session in self._sessions
            if session.project
        }
        self._on_lists_updated()


def get_work_tree_key(session: ControlledSession, run: RunRecord | None = None) -> str | None:
    """Return the store's key for the work tree of `run`, or else of `session`, or None if that is unknown.

    A run stays in its own work tree when the session changes to another project.
    """
    session_project = session.project.team.project if session.project else None
    if run and run.project and run.project != session_project:
        return get_project_key(find_work_tree(Path(run.directory or run.project)))
    return get_project_key(session.project.work_tree) if session.project else None


def get_projects(session: ControlledSession) -> set[Path]:
    """Return the current project of `session`, and the projects of its recent runs."""
    current_projects = {session.project.team.project} if session.project else set()
    return current_projects | session.stage.queries.get_recent_projects()


def _encode_message_list(session: ControlledSession, queue_result: QueueResult, late_receipts: dict[int, str]) -> bytes:
    """Return the `messages` message for `session`. `late_receipts` is the result of `find_unforwarded_receipts`."""
    team = session.project.team if session.project else None
    answered_runs = index_done_runs_by_late_prompt(session) if late_receipts and session.extension else {}
    messages: list[ListedSignal] = []
    for project in get_projects(session):
        for message in queue_result.messages_by_project.get(project, ()):
            if team and project == team.project:
                message = add_delivery_note(message, team.roster)
            listed_message = cast(ListedSignal, message.copy())
            if late_receipts.get(message["id"]) in answered_runs:
                listed_message["canForwardAnswer"] = True
            messages.append(listed_message)
    messages.sort(key=lambda message: message["id"])
    return msgspec.json.encode(Messages(type="messages", messages=messages))


async def _send_to_run(extension: CommandChannel | None, run: RunRecord, claim: ClaimedMessage) -> MessageState:
    if not extension:
        raise CommandRejectedError("this server is not connected to Copilot")
    await extension.send_request({"type": "steer", "toolCallId": run.spawn_call_id, "text": claim.text})
    return "sent"


async def _send_to_program(send: _SendBytes, claim: ClaimedMessage) -> MessageState:
    await send(msgspec.json.encode(Signal(type="signal", signal={**claim.message, "state": "delivered"})))
    return "delivered"
