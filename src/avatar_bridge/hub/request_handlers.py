"""One handler for each request type, listed in `router.ROUTES`.

Each returns the body of the reply, or raises BridgeError. `schema/protocol.py` documents the fields of the requests.
"""

from contextlib import suppress
from typing import NamedTuple, cast

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import AgentId
from avatar_bridge.control import answers, commands, late_answers
from avatar_bridge.control.delivery import get_projects, get_work_tree_key
from avatar_bridge.engine.views.run_records import RunRecord
from avatar_bridge.hub.hub import Hub
from avatar_bridge.hub.review_service import UNKNOWN_RUN_MESSAGE
from avatar_bridge.hub.session import Session
from avatar_bridge.hub.terminals import show_unlock_code
from avatar_bridge.review.pagination import TranscriptRange
from avatar_bridge.schema import protocol
from avatar_bridge.schema.history import PastRun
from avatar_bridge.schema.messages import Aim
from avatar_bridge.schema.protocol import ReplyBody
from avatar_bridge.sources.replay import ReplaySource
from avatar_bridge.squad.reader import Team
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import Connection, StoreError
from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.history.history_queries import HistoryFilter
from avatar_bridge.storage.messages import message_queue
from avatar_bridge.storage.messages.registrations import MessageTarget

_MAX_PAST_RUNS = 10
_DEFAULT_OVERVIEW_TURN_COUNT = 20


class RequestContext(NamedTuple):
    """The connection that a request came from."""

    hub: Hub
    session: Session  # the session that the connection displays
    program_agent_id: AgentId | None = None  # the agent that the connection acts for; None for the user
    is_unlocked: bool = False


class UnsupportedRequestError(BridgeError):
    """The request type is valid, but not for this kind of session."""

    def __init__(self, request_type: str, session: Session) -> None:
        super().__init__(f"`{request_type}` does not work in a {session.source.kind} session")


async def handle_details(context: RequestContext, request: protocol.AskDetails) -> ReplyBody:
    """Return a run's details and its agent's past runs, or the main agent's tool calls if `instanceId` is empty."""
    stage, instance_id = context.session.stage, request["instanceId"]
    if not instance_id:
        return {"calls": stage.queries.get_retained_details("").calls}
    if not (details := stage.details(instance_id)):
        raise BridgeError(UNKNOWN_RUN_MESSAGE)
    run = _require_run(context.session, instance_id)
    if run.agent_id:
        history_filter = HistoryFilter(agent_keys=[run.agent_id])
        with suppress(StoreError):  # the session already shows a notice about the store
            past_runs = await context.hub.store.read(
                lambda db: history_queries.query_runs(
                    db, history_filter, limit=_MAX_PAST_RUNS, excluded_session_id=run.session_id
                )
            )
            return {"details": details, "pastRuns": cast(list[PastRun], past_runs)}
    return {"details": details}


async def handle_timeline(context: RequestContext, request: protocol.AskTimeline) -> ReplyBody:
    """Return the tracks of the session's timeline."""
    return {"tracks": context.session.stage.timeline(since=request.get("since", 0))}


async def handle_timeline_changes(context: RequestContext, request: protocol.AskChanges) -> ReplyBody:
    """Return the changes to the timeline since `version`, or a replay's complete timeline if `toTheEnd` is set."""
    session = context.session
    if request.get("toTheEnd") and session.preview_timeline:
        return {"timeline": session.preview_timeline}
    return {"timeline": session.stage.queries.build_timeline_delta(request.get("version", ""))}


async def handle_writers(context: RequestContext, request: protocol.AskWriters) -> ReplyBody:
    """Return the runs that wrote a file that matches `path`."""
    return {"matches": context.session.stage.queries.find_runs_by_file(request["path"])}


async def handle_history(context: RequestContext, request: protocol.AskHistory) -> ReplyBody:
    """Return the stored history, and the progress of its indexing."""
    if not context.hub.has_history:
        raise UnsupportedRequestError(request["type"], context.session)
    history = context.hub.history
    agent_keys = [request["agentUuid"]] if "agentUuid" in request else []
    history_filter = HistoryFilter(request.get("project"), request.get("since", 0), agent_keys)
    # Read first: if indexing ends during the query, the result must not be reported as current.
    is_current, progress = history.is_current, history.progress
    return {
        "history": await history.query_history(history_filter, request.get("by", "agent")),
        "historyIsCurrent": is_current,
        "historyProgress": progress,
        "historyProblem": history.problem,
    }


async def handle_transcript(context: RequestContext, request: protocol.AskTranscript) -> ReplyBody:
    """Return one page of a run's transcript."""
    requested_range = TranscriptRange(
        request.get("firstMessage"), request.get("firstCall"), request.get("failedOnly", False)
    )
    return {"transcript": await context.session.review_service.read_transcript(request["instanceId"], requested_range)}


async def handle_call(context: RequestContext, request: protocol.AskCall) -> ReplyBody:
    """Return the arguments and the result of one tool call."""
    return {"call": await context.session.review_service.read_call(request["instanceId"], request["number"])}


async def handle_diffs(context: RequestContext, request: protocol.AskDiffs) -> ReplyBody:
    """Return one page of a run's edits of the file `path`."""
    reviews = context.session.review_service
    return {"diffs": await reviews.read_diffs(request["instanceId"], request["path"], request.get("first", 0))}


async def handle_overview(context: RequestContext, request: protocol.AskOverview) -> ReplyBody:
    """Return the overview of the session's latest turns."""
    turn_count = max(1, request.get("last", _DEFAULT_OVERVIEW_TURN_COUNT))
    return {"overview": await context.session.review_service.read_overview(turn_count)}


async def handle_report(context: RequestContext, _request: protocol.AskReport) -> ReplyBody:
    """Return the session's report as Markdown."""
    return {"report": await context.session.review_service.render_report()}


async def handle_send(context: RequestContext, request: protocol.Send) -> ReplyBody:
    """Add a message to the queue, and return its id."""
    session, program_agent_id = context.session, context.program_agent_id
    team = _require_team(session)
    if program_agent_id and not team.has_member(program_agent_id):
        raise BridgeError(f"agent {program_agent_id} is not a member of this session's project")
    run = _require_run(session, request["instanceId"]) if "instanceId" in request else None
    if run and not run.is_member:
        raise BridgeError(f"{run.name} is not a team member, so it cannot receive messages")
    recipient = (run.agent_id or run.name) if run else request.get("to")
    if not recipient:
        raise BridgeError("the message has no recipient: give `to` or `instanceId`")
    aim = _resolve_aim(request, run)
    work_tree_key = get_work_tree_key(session, run)
    project = run.project if run and run.project else team.project

    def enqueue_message(db: Connection) -> int:
        # A live run needs no lookup in the team, and the team of an earlier project is not loaded.
        run_agent_id = run.agent_id if run and (aim == "run" or project != team.project) else None
        target = MessageTarget(run_agent_id or agent_store.resolve_recipient(db, team, recipient), aim, work_tree_key)
        if run and aim == "run":
            target = target._replace(run_key=run.key, task=run.task if session.has_log_file else None)
        sender_id = program_agent_id or agent_store.get_or_create_user_sender(db, project)
        return message_queue.enqueue_message(db, sender_id, target, request["text"])

    message_id = await context.hub.store.write(enqueue_message)
    context.hub.dispatcher.wakeup_event.set()
    return {"messageId": message_id}


def _resolve_aim(request: protocol.Send, run: RunRecord | None) -> Aim:
    """Return the `aim` of `request`, or its default. Raises BridgeError if it is "run" and `run` is not live."""
    if not run:
        aim = request.get("aim", "agent")
        if aim == "run":
            raise BridgeError('`aim` is "run", so give `instanceId`')
        return aim
    aim = request.get("aim", "run" if run.is_live else "nextRun")
    if aim == "run" and not run.is_live:
        raise BridgeError("that run has ended, so the message reached nobody")
    return aim


async def handle_withdraw(context: RequestContext, request: protocol.Withdraw) -> ReplyBody:
    """Withdraw a waiting message. A program may withdraw only its own."""
    _require_team(context.session)
    projects = get_projects(context.session)
    await context.hub.store.write(
        lambda db: message_queue.withdraw_message(db, projects, request["messageId"], sender=context.program_agent_id)
    )
    context.hub.dispatcher.wakeup_event.set()
    return {}


async def handle_stop(context: RequestContext, request: protocol.Stop) -> ReplyBody:
    """Stop a run."""
    await commands.stop_run(context.session, _require_run(context.session, request["instanceId"]))
    return {}


async def handle_look(context: RequestContext, request: protocol.Look) -> ReplyBody:
    """Return the dialog of a pending request."""
    session = _require_target_session(context, request)
    approver = context.hub.approvers.find_approver(session)
    return {"dialog": await answers.get_dialog(session, approver, request["requestId"])}


async def handle_answer(context: RequestContext, request: protocol.AnswerRequest) -> ReplyBody:
    """Answer a pending request."""
    session = _require_target_session(context, request)
    await answers.submit_answer(session, context.hub.approvers.find_approver(session), request)
    return {}


async def handle_prompt(context: RequestContext, request: protocol.PromptMain) -> ReplyBody:
    """Prompt the main agent. Only an unlocked connection's prompt appears as the user's own."""
    session = _require_target_session(context, request)
    await commands.prompt_main_agent(session, request["text"], as_user=context.is_unlocked)
    return {}


async def handle_interrupt(context: RequestContext, request: protocol.Interrupt) -> ReplyBody:
    """Interrupt the main agent's turn, and return which sync runs were stopped."""
    return {"interrupted": await commands.interrupt_main_agent(_require_target_session(context, request))}


async def handle_forward_answer(context: RequestContext, request: protocol.ForwardAnswer) -> ReplyBody:
    """Forward a run's late answer to the main agent."""
    session = _require_target_session(context, request)
    try:
        await late_answers.forward_answer(session, context.hub.store, request["messageId"])
    finally:
        context.hub.dispatcher.wakeup_event.set()  # a failure can also change the message's note
    return {}


async def handle_show_code(context: RequestContext, request: protocol.ShowCode) -> ReplyBody:
    """Show an unlock code in the session's terminal."""
    await show_unlock_code(_require_target_session(context, request), context.hub.sessions)
    return {}


async def handle_play(context: RequestContext, request: protocol.Play) -> ReplyBody:
    """Change the speed or the position of a replay, or pause it."""
    if not isinstance(context.session.source, ReplaySource):
        raise UnsupportedRequestError(request["type"], context.session)
    context.session.source.control_playback(request)
    return {}


def _require_target_session(context: RequestContext, request: protocol.TerminalRequest) -> Session:
    """Return the session that the `logId` of `request` names, by default the one that the connection displays."""
    if "logId" not in request:
        return context.session
    if not (session := context.hub.sessions.by_log_id.get(request["logId"])):
        raise BridgeError("that session has ended")
    return session


def _require_team(session: Session) -> Team:
    if not session.project:
        raise BridgeError("this session's project is not known")
    return session.project.team


def _require_run(session: Session, instance_id: str) -> RunRecord:
    if not (run := session.stage.queries.get_run_record(instance_id)):
        raise BridgeError(UNKNOWN_RUN_MESSAGE)
    return run
