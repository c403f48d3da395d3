"""Fuzz one target: `python -m tests.support.fuzz TARGET [LIBFUZZER OPTIONS]`."""

import json
import logging
import os
import random
import sys
import tempfile
from contextlib import suppress
from functools import partial

import atheris

with atheris.instrument_imports(include=["avatar_bridge"]):
    from tests.support.fuzz.targets import SCRATCH_DIRECTORY, TARGETS

EDGE_VALUES = [None, True, 0, -1, 0.5, 2**31, 2**63 - 1, 2**64, 10**400, 1e308, "", " ", "\0", "\ud800", "x" * 300]
EDGE_VALUES += [
    [],
    [None],
    [[]],
    {},
    {"": None},
    "0001-01-01T00:00:00Z",
    "9999-12-31T23:59:59Z",
    "2026-12-03T00:00:00Z",
]


def iterate_slots(value):
    """Yield (container, key) for each value nested in the JSON `value`."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iterate_slots(value[key])


def mutate_json_lines(seed_lines, data, max_size, random_seed):
    """Change one value or line of `data`. Most byte mutations only break the JSON, and never get past the decoder."""
    rng = random.Random(random_seed)
    lines = data.splitlines()
    with suppress(ValueError, IndexError, RecursionError):
        index = rng.randrange(len(lines))
        roll = rng.random()
        document = json.loads(lines[index])
        container, key = rng.choice(list(iterate_slots(document)))
        if roll < 0.1:
            return atheris.Mutate(data, max_size)
        if roll < 0.25:
            lines.insert(index, rng.choice(seed_lines))
        elif roll < 0.3:
            del lines[index]
        else:
            if roll < 0.5 and isinstance(container[key], str):
                container[key] = atheris.Mutate(container[key].encode(errors="replace"), 1000).decode(errors="replace")
            else:
                container[key] = rng.choice(EDGE_VALUES)
            lines[index] = json.dumps(document, separators=(",", ":")).encode()
        return b"".join(line + b"\n" for line in lines)[:max_size]
    return atheris.Mutate(data, max_size)


class ErrorCollector(logging.Handler):
    """Collects logged errors. The sidecar logs an exception and continues, but the fuzzer must see it."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.errors = []

    def emit(self, record):
        self.errors.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))


def main():
    """Write the target's seeds to a corpus directory, and run libFuzzer on it."""
    program, name, *options = sys.argv
    target = TARGETS[name]
    os.environ["AVATAR_BRIDGE_HOME"] = str(SCRATCH_DIRECTORY / "bridge-data")
    os.environ["COPILOT_HOME"] = str(SCRATCH_DIRECTORY / "copilot")
    collector = ErrorCollector()
    logging.basicConfig(level=logging.ERROR, handlers=[collector])

    def check_input(data):
        collector.errors.clear()
        target.check_input(data)
        if collector.errors:
            raise collector.errors[0]

    corpus_directory = SCRATCH_DIRECTORY / "corpus"
    corpus_directory.mkdir()
    for index, seed in enumerate(target.list_seeds()):
        (corpus_directory / str(index)).write_bytes(seed)
    arguments = [program, str(corpus_directory), "-timeout=5", "-rss_limit_mb=1024", "-max_len=8192"]
    arguments += [f"-artifact_prefix={tempfile.gettempdir()}/", *options]
    if target.is_json_lines:
        seed_lines = [line for seed in target.list_seeds() for line in seed.splitlines()]
        atheris.Setup(arguments, check_input, custom_mutator=partial(mutate_json_lines, seed_lines))
    else:
        atheris.Setup(arguments, check_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
