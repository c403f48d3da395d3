"""Decoding JSON Lines into events. A malformed line or field is skipped, and affects no other."""

import io
import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from types import UnionType
from typing import Any, Union, get_args

import msgspec

from avatar_bridge.copilot.events import EVENT_TYPES, Event

logger = logging.getLogger(__name__)

MAX_LINE_BYTES = 64 * 2**20
_MAX_INDIVIDUAL_WARNINGS = 5
_MAX_RECOVERY_FAILURES = 16  # in one line
_MAX_IGNORED_TAGS = 256

_VALID_TAG = re.compile(r"[\w.]{1,100}", re.ASCII)  # any other tag in a union could break every decoder
_EVENT_START = re.compile(r'\{\s*"(?:type|id|data|agentId|timestamp|parentId|ephemeral)"\s*:')
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_WHITESPACE = re.compile(r"\s*")

# A tag is the value of an event's "type". These are the tags that any decoder has seen and not accepted.
_ignored_tags: frozenset[str] = frozenset()


class _TagOnly(msgspec.Struct):
    type: str


class Decoder:
    """Decodes a stream of JSON Lines, in chunks of any size, into events of the types in `event_types`.

    Events of other types are dropped. Unless `quiet` is set, a malformed line is counted, and is
    logged as a warning with `source` and its line number.
    """

    def __init__(
        self, source: str = "events", *, event_types: Sequence[type[Event]] = EVENT_TYPES, quiet: bool = False
    ) -> None:
        self.source = source
        self.malformed_line_count = 0
        self._is_quiet = quiet
        self._types_by_tag = {event_type.__struct_config__.tag: event_type for event_type in event_types}
        self._accepted_types = frozenset(event_types)
        self._line_count = 0
        self._partial_line = bytearray()
        self._is_skipping_long_line = False
        self._reported_error_count = _MAX_INDIVIDUAL_WARNINGS

    def feed(self, chunk: bytes) -> list[Event]:
        """Return the events on the lines that `chunk` completes."""
        events: list[Event] = []
        start = 0
        end = chunk.rfind(b"\n") + 1
        if end and (self._partial_line or self._is_skipping_long_line):
            start = chunk.find(b"\n") + 1
            self._extend_partial_line(chunk[:start])
            completed_line = bytes(self._partial_line) or b"\n"
            self._partial_line = bytearray()
            self._is_skipping_long_line = False
            events = self._decode_lines(completed_line)
        if start < end:
            events += self._decode_lines(chunk[start:end])
        if end < len(chunk):
            self._extend_partial_line(chunk[end:])
        return events

    def flush_unterminated_line(self) -> list[Event]:
        """Consume the last line and return its events, if it lacks only its newline."""
        if not self._partial_line[-8:].rstrip().endswith(b"}"):
            return []
        recovered_events, _ = _recover_events(bytes(self._partial_line))
        if not recovered_events:
            return []
        events = self.feed(b"\n")
        self._line_count -= 1  # the real newline is still to come
        return events

    def finish(self) -> list[Event]:
        """End the input: return the events on the last line, and log the error summary."""
        events = self.feed(b"\n")
        self.log_error_summary()
        return events

    def log_error_summary(self) -> None:
        """Log the number of malformed lines that no warning has reported yet."""
        if self.malformed_line_count > self._reported_error_count:
            logger.warning(
                "%s: %d more damaged lines", self.source, self.malformed_line_count - self._reported_error_count
            )
            self._reported_error_count = self.malformed_line_count

    def _extend_partial_line(self, data: bytes) -> None:
        if self._is_skipping_long_line:
            return
        self._partial_line += data
        if len(self._partial_line) > MAX_LINE_BYTES:
            self._partial_line = bytearray()
            self._is_skipping_long_line = True
            self._report_error(self._line_count + 1, f"is longer than {MAX_LINE_BYTES >> 20} MiB; skipped")

    def _decode_lines(self, lines: bytes) -> list[Event]:
        """Decode complete `lines` in one call, which takes half the time. If that fails, decode them one by one."""
        accepted_types = self._accepted_types
        decoder = _get_union_decoder(accepted_types, _ignored_tags)
        values = []
        with suppress(ValueError, RecursionError):
            values = decoder.decode_lines(lines)
        line_count = len(lines) - len(lines.replace(b"\n", b""))  # several times faster than `bytes.count`
        if len(values) != line_count:
            values = []
            for line_number, line in enumerate(io.BytesIO(lines), self._line_count + 1):
                try:
                    values.append(decoder.decode(line))
                except ValueError, RecursionError:
                    values += self._decode_rejected_line(line, line_number)
        self._line_count += line_count
        return [value for value in values if type(value) in accepted_types]

    def _decode_rejected_line(self, line: bytes, line_number: int) -> list[Event]:
        """Decode a `line` that has a new tag, a field of the wrong type, or malformed JSON."""
        with suppress(ValueError, RecursionError):
            return self._decode_with_tag(_get_decode_function(_TagOnly)(line).type, line)
        recovered_events, is_intact = _recover_events(line)
        if not is_intact:
            problem = "is truncated; kept its complete events" if recovered_events else "is not an event; skipped"
            self._report_error(line_number, problem)
        events = []
        for tag, content in recovered_events:
            try:
                events += self._decode_with_tag(tag, content)
            except ValueError, RecursionError:
                self._report_error(line_number, "is not valid JSON; skipped")
        return events

    def _decode_with_tag(self, tag: str, content: bytes) -> list[Event]:
        """Return the event in `content` if `tag` is accepted. Otherwise add `tag` to `_ignored_tags`."""
        global _ignored_tags
        if tag in self._types_by_tag:
            return [_decode_leniently(content, self._types_by_tag[tag])]
        if len(_ignored_tags) < _MAX_IGNORED_TAGS and _VALID_TAG.fullmatch(tag):
            _ignored_tags |= {tag}
        return []

    def _report_error(self, line_number: int, problem: str) -> None:
        if self._is_quiet:
            return
        self.malformed_line_count += 1
        if self.malformed_line_count <= _MAX_INDIVIDUAL_WARNINGS:
            logger.warning("%s: line %d %s", self.source, line_number, problem)


@cache
def _get_decode_function(value_type: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(value_type, strict=False).decode


@lru_cache(maxsize=8)
def _get_union_decoder(event_types: frozenset[type[Event]], ignored_tags: frozenset[str]) -> msgspec.json.Decoder[Any]:
    """Return a decoder for `event_types`. A tagged union has no fallback, so each ignored tag gets an empty struct."""
    accepted_tags = {event_type.__struct_config__.tag for event_type in event_types}
    ignored_types = map(_define_empty_struct, ignored_tags - accepted_tags)
    return msgspec.json.Decoder(Union[(*event_types, *ignored_types)], strict=False)


@cache
def _define_empty_struct(tag: str) -> type[msgspec.Struct]:
    return msgspec.defstruct("IgnoredEvent", [], tag=tag, tag_field="type", gc=False)


def _decode_leniently(content: bytes, value_type: Any) -> Any:
    """Decode `content`, with defaults for fields of the wrong type. Raises ValidationError if it has the wrong type."""
    try:
        return _get_decode_function(value_type)(content)
    except msgspec.ValidationError:
        if not (struct_type := _find_struct_type(value_type)):
            raise
    raw_fields = _get_decode_function(dict[str, msgspec.Raw])(content)
    valid_fields = {}
    for field in _get_struct_fields(struct_type):
        with suppress(KeyError, msgspec.ValidationError):
            valid_fields[field.name] = _decode_leniently(raw_fields[field.encode_name], field.type)
    return struct_type(**valid_fields)


_get_struct_fields = cache(msgspec.structs.fields)


@cache
def _find_struct_type(value_type: Any) -> Any:
    """Return the struct type that `value_type` is, or has as a union member, or None."""
    members = get_args(value_type) if isinstance(value_type, UnionType) else [value_type]
    return next((member for member in members if hasattr(member, "__struct_fields__")), None)


def _recover_events(line: bytes) -> tuple[list[tuple[str, bytes]], bool]:
    """Return the tag and valid JSON of each complete event in `line`, and whether `line` has nothing else."""
    text = line.replace(b"\0", b"").decode("utf-8-sig", "replace").strip()
    decode_prefix = json.JSONDecoder(strict=False).raw_decode
    events: list[tuple[str, bytes]] = []
    intact_length = position = failure_count = 0
    while failure_count < _MAX_RECOVERY_FAILURES and (match := _EVENT_START.search(text, position)):
        try:
            value, end = decode_prefix(text, match.start())
            content = _LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()
        except ValueError, RecursionError:
            position = match.end()
            failure_count += 1
            continue
        position = next(_WHITESPACE.finditer(text, end)).end()
        is_contiguous = match.start() == intact_length
        # An object in the middle of a truncated line may be a tool's argument that only looks like an event.
        is_trailing_event = position == len(text) and "data" in value and "timestamp" in value
        if isinstance(value.get("type"), str) and (is_contiguous or is_trailing_event):
            events.append((value["type"], content))
            if is_contiguous:
                intact_length = position
    return events, intact_length == len(text)
