"""Decoding logs with malformed lines and fields."""

import pytest

from avatar_bridge import BridgeError, Decoder, read_events
from tests.support.builders import encode_log, make_run, make_turn_start

VALID_LINES = encode_log(make_run("a", "aouda"))


def test_first_warnings_name_file_and_line_and_the_rest_are_summarized(tmp_path, caplog):
    (path := tmp_path / "events.jsonl").write_bytes(
        VALID_LINES + b"oops\n" * 100 + encode_log([make_turn_start("a")], first_index=9)
    )
    assert len(list(read_events(path))) == 3
    assert caplog.messages[0] == f"{path}: line 3 is not an event; skipped"
    assert caplog.messages[5:] == [f"{path}: 95 more damaged lines"]


def test_oversized_line_is_skipped(monkeypatch, caplog):
    monkeypatch.setattr("avatar_bridge.copilot.decoder.MAX_LINE_BYTES", 2**20)
    decoder = Decoder()
    events = [event for chunk in (*[b"x" * 2**18] * 9, b"\n" + VALID_LINES) for event in decoder.feed(chunk)]
    assert len(events) == 2
    assert caplog.messages == ["events: line 1 is longer than 1 MiB; skipped"]


def test_deeply_nested_line_is_skipped():
    nested_line = b'{"type":"tool.execution_start","data":{"arguments":' + b"[" * 10**6 + b"]" * 10**6 + b"}}\n"
    assert len(Decoder().feed(nested_line + VALID_LINES)) == 2


def test_event_nested_in_a_truncated_line_is_not_recovered():
    truncated_line = b'{"type":"tool.execution_start","data":{"arguments":{"type":"session.shutdown"},"toolN\n'
    assert Decoder().feed(truncated_line) == []


def test_field_of_the_wrong_type_gets_its_default():
    data = {"toolCallId": "t", "success": [], "error": {"message": 5}, "shellExecution": {"exitCode": 3}, "model": {}}
    [event] = Decoder().feed(encode_log([{"type": "tool.execution_complete", "data": data, "agentId": 7}]))
    assert (event.id, event.agent_id, event.data.tool_call_id, event.data.success) == ("event-0", None, "t", True)
    assert (event.data.error.message, event.data.shell_execution.exit_code, event.data.model) == (None, 3, None)


def test_utf16_log_is_rejected(tmp_path):
    (path := tmp_path / "events.jsonl").write_bytes(VALID_LINES.decode().encode("utf-16"))
    with pytest.raises(BridgeError, match="UTF-16"):
        list(read_events(path))


def test_line_number_counts_blank_lines_across_chunks(caplog):
    decoder = Decoder("log")
    assert len(decoder.feed(b'\n\n\n{"type":"abort"}\n') + decoder.feed(b"oops\n")) == 1
    assert "line 5 " in caplog.text
