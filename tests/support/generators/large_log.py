"""Long logs, made by repeating a recorded turn with new ids."""

import re

from tests.support.environment import read_recording

_FANOUT_LOG = read_recording("1.0.102/fanout.log")
SESSION_ID = re.search(rb'"sessionId":"([^"]+)"', _FANOUT_LOG)[1].decode()
_ID_PATTERN = re.compile(rb"(?<=[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)[0-9a-f]{6}|(?<=call_)[0-9a-f]{6}")


def generate_repeated_fanout(turn_count, project):
    """Yield the chunks of a log in `project` that repeats the `fanout` turn, with its four runs, `turn_count` times."""
    lines = _FANOUT_LOG.replace(b"/home/dev/nautilus", project.as_posix().encode()).splitlines(keepends=True)
    yield lines[0]
    pieces = _ID_PATTERN.split(b"".join(lines[1:-1]))
    for index in range(turn_count):
        yield (b"%06x" % index).join(pieces)
    yield lines[-1]
