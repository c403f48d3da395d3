"""Builds the page of a transcript that a client requests."""

from typing import NamedTuple

from avatar_bridge.common.timestamps import format_optional_timestamp
from avatar_bridge.engine.state.tool_calls import ToolCall
from avatar_bridge.engine.views.details import RetainedDetails, RunContext
from avatar_bridge.engine.views.tool_calls import build_call_view, format_call_label
from avatar_bridge.review.markdown import parse_markdown
from avatar_bridge.review.reader import TranscriptReader
from avatar_bridge.schema.cards import CallView
from avatar_bridge.schema.review import MessageKind, MessageView, TranscriptView
from avatar_bridge.squad.prompts import PromptParts, split_prompt

_MESSAGES_PER_PAGE = 30
_CALLS_PER_PAGE = 100


class TranscriptRange(NamedTuple):
    """Where a page begins. Indexes count from 0. None selects the latest items, and adds the first message."""

    first_message: int | None = None
    first_call: int | None = None  # among the failed calls, if `failed_only`
    failed_only: bool = False


def build_transcript_page(
    reader: TranscriptReader,
    requested_range: TranscriptRange,
    transcript_version: str,
    *,
    is_live: bool,
    shift_seconds: float,
) -> TranscriptView:
    """Return the `requested_range` of the transcript in `reader`. Raises BridgeError if the log was rewritten.

    `transcript_version` tells the client whether its message indexes are still valid.
    `is_live` is whether the run is live now. `shift_seconds` is added to every timestamp, for a replay.
    """
    transcript = reader.transcript
    failed_calls = [logged_call for logged_call in transcript.calls if logged_call.call.failure]
    listed_calls = failed_calls if requested_range.failed_only else transcript.calls
    call_indexes = _select_page(len(listed_calls), requested_range.first_call, _CALLS_PER_PAGE)
    message_indexes = list(_select_page(len(transcript.messages), requested_range.first_message, _MESSAGES_PER_PAGE))
    if requested_range.first_message is None and message_indexes and message_indexes[0] != 0:
        message_indexes.insert(0, 0)
    message_views = []
    for index in message_indexes:
        kind, timestamp, event_key = transcript.messages[index]
        text = reader.read_message_text(event_key)
        message_views.append(_build_message_view(index, kind, timestamp and timestamp + shift_seconds, text))
    work_trees = transcript.git.get_work_trees()
    return {
        "origin": "log" if reader.has_log else "recent",
        "edition": transcript_version,
        "messagesAtOnce": _MESSAGES_PER_PAGE,
        "callsAtOnce": _CALLS_PER_PAGE,
        "messageCount": len(transcript.messages),
        "messages": message_views,
        "callCount": len(transcript.calls),
        "failedCalls": len(failed_calls),
        "listedCalls": len(listed_calls),
        "firstCall": call_indexes.start,
        "calls": [
            _build_page_call(listed_calls[index].call, transcript.context, is_live=is_live, shift_seconds=shift_seconds)
            for index in call_indexes
        ],
        "files": [
            {
                "path": file.path,
                "shortPath": transcript.shorten_path(file.path, work_trees),
                "edits": len(file.calls),
                "deleted": file.is_deleted,
                "added": file.added_line_count,
                "removed": file.removed_line_count,
                "alsoEditedBy": [],
            }
            for file in transcript.files.values()
        ],
        "commits": list(transcript.git.commits),
        "workTrees": work_trees,
        "shellCalls": transcript.shell_call_count,
    }


def build_fallback_transcript(details: RetainedDetails) -> TranscriptView:
    """Return a transcript from the retained `details` of a run whose events are no longer available."""
    texts: dict[MessageKind, str | None] = {"prompt": details.prompt, "answer": details.reply}
    messages = [(kind, text) for kind, text in texts.items() if text]
    return {
        "origin": "notes",
        "edition": str(hash(tuple(messages))),
        "messagesAtOnce": _MESSAGES_PER_PAGE,
        "callsAtOnce": _CALLS_PER_PAGE,
        "messageCount": len(messages),
        "messages": [_build_message_view(index, kind, 0, text) for index, (kind, text) in enumerate(messages)],
        "callCount": details.call_count,
        "failedCalls": 0,
        "listedCalls": len(details.calls),
        "firstCall": 0,
        "calls": details.calls,
        "files": [
            {
                "path": path,
                "shortPath": path,
                "edits": 0,
                "deleted": False,
                "added": None,
                "removed": None,
                "alsoEditedBy": [],
            }
            for path in details.files
        ],
        "commits": [],
        "workTrees": [],
        "shellCalls": 0,
    }


def _select_page(item_count: int, first_index: int | None, page_size: int) -> range:
    """Return the indexes of the page that begins at `first_index`, or of the last page if that is None."""
    start = max(0, item_count - page_size if first_index is None else min(first_index, item_count))
    return range(start, min(start + page_size, item_count))


def _build_message_view(index: int, kind: MessageKind, timestamp: float, text: str) -> MessageView:
    before, request, after = split_prompt(text) if kind == "prompt" else PromptParts("", text, "")
    return {
        "index": index,
        "kind": kind,
        "at": format_optional_timestamp(timestamp),
        "text": parse_markdown(request),
        "before": parse_markdown(before),
        "after": parse_markdown(after),
    }


def _build_page_call(call: ToolCall, context: RunContext, *, is_live: bool, shift_seconds: float) -> CallView:
    label = format_call_label(call, context.git_root or context.cwd)
    view = build_call_view(call, label, shift_seconds=shift_seconds)
    if view["outcome"] == "open" and not is_live:  # an inferred end has no event that the transcript could see
        view["outcome"] = "unfinished"
    return view
