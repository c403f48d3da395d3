"""Count the steps of a backtracking regex match, and search for inputs on which they grow faster than the input."""

import random
from functools import cache
from re import _compiler, _parser
from re import _constants as ops

REPEAT_OPS = (ops.MAX_REPEAT, ops.MIN_REPEAT, ops.POSSESSIVE_REPEAT)
ALPHABET = "aA1_ \n-:.,(){}[]<>|*/\\\"'#é⭐\ufe0f\0"
MAX_STEPS = 300_000
INPUT_COUNT = 250
# Growth up to a small repeat bound is linear, so that bound is lowered until short inputs exceed it.
# A bound above LARGE_BOUND is treated as unbounded.
LOWERED_BOUND, LARGE_BOUND = 4, 256


class StepLimitError(Exception):
    """A match took more than `MAX_STEPS` steps."""


class CountingMatcher:
    """Matches as `re` does, without its optimizations. Each `_match_` method yields the possible end positions."""

    def __init__(self, pattern, *, exact_bounds=False):
        self.tree = _parser.parse(pattern.pattern, pattern.flags)
        self.exact_bounds = exact_bounds
        self._leaf_matchers = {}

    def find_spans(self, method, text):
        """Return the spans that `method` (match, fullmatch or repeated search) finds in `text`, and set `steps`."""
        self.text, self.steps, self.groups = text, 0, {}
        spans, start = [], 0
        while start <= (len(text) if method == "search" else 0):
            ends = self._match_sequence(self.tree.data, 0, start, self.tree.state.flags)
            end = next((end for end in ends if method != "fullmatch" or end == len(text)), None)
            spans += [] if end is None else [(start, end)]
            start = max(start + 1, end or 0)
        return spans

    def get_leaf_matcher(self, node, flags):
        """Return `re`'s own matcher for one character or anchor."""
        if (key := (id(node), flags)) not in self._leaf_matchers:
            self._leaf_matchers[key] = _compiler.compile(_parser.SubPattern(_parser.State(), [node]), flags).match
        return self._leaf_matchers[key]

    def _match_sequence(self, nodes, index, position, flags):
        if index == len(nodes):
            yield position
            return
        for end in self._match_node(nodes[index], position, flags):
            yield from self._match_sequence(nodes, index + 1, end, flags)

    def _match_node(self, node, position, flags):
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise StepLimitError
        op, value = node
        if op is ops.BRANCH:
            for branch in value[1]:
                yield from self._match_sequence(branch.data, 0, position, flags)
        elif op is ops.SUBPATTERN:
            group, added_flags, removed_flags, body = value
            for end in self._match_sequence(body.data, 0, position, (flags | added_flags) & ~removed_flags):
                self.groups[group] = self.text[position:end]
                yield end
        elif op is ops.POSSESSIVE_REPEAT:
            yield from take_first(self._match_repeat(value, position, flags, lazy=False))
        elif op in REPEAT_OPS:
            yield from self._match_repeat(value, position, flags, lazy=op is ops.MIN_REPEAT)
        elif op is ops.ATOMIC_GROUP:
            yield from take_first(self._match_sequence(value.data, 0, position, flags))
        elif op in (ops.ASSERT, ops.ASSERT_NOT):
            direction, body = value
            start = position if direction > 0 else position - body.getwidth()[0]
            if (start >= 0 and bool(take_first(self._match_sequence(body.data, 0, start, flags)))) == (
                op is ops.ASSERT
            ):
                yield position
        elif op is ops.GROUPREF:
            if value in self.groups and self.text.startswith(self.groups[value], position):
                yield position + len(self.groups[value])
        elif leaf_match := self.get_leaf_matcher(node, flags)(self.text, position):
            yield leaf_match.end(0)

    def _match_repeat(self, value, position, flags, *, lazy):
        min_count, max_count, body = value
        if not self.exact_bounds:
            max_count = ops.MAXREPEAT if max_count > LARGE_BOUND else min(max_count, min_count + LOWERED_BOUND)
        iterations = []  # a stack, since a generator for each round would make every step as slow as the text is long
        while position is not None or iterations:
            if position is not None:
                if lazy and len(iterations) >= min_count:
                    yield position
                is_empty_iteration = len(iterations) > min_count and iterations[-1][0] == position
                can_repeat = len(iterations) < max_count and not is_empty_iteration
                iterations.append(
                    (position, self._match_sequence(body.data, 0, position, flags) if can_repeat else iter(()))
                )
            if (position := next(iterations[-1][1], None)) is None:
                end, _ = iterations.pop()
                if not lazy and len(iterations) >= min_count:
                    yield end


def take_first(ends):
    """Return a list with the first item of the iterator `ends`, or an empty list."""
    return next(([end] for end in ends), [])


def generate_near_match(matcher, nodes, rng):
    """Return a random text that matches `nodes`, except perhaps for anchors and lookarounds."""
    text = ""
    for node in nodes:
        op, value = node
        if op is ops.BRANCH:
            text += generate_near_match(matcher, rng.choice(value[1]), rng)
        elif op is ops.SUBPATTERN or op is ops.ATOMIC_GROUP:
            text += generate_near_match(matcher, value[3] if op is ops.SUBPATTERN else value, rng)
        elif op in REPEAT_OPS:
            count = min(value[1], value[0] + rng.choice((0, 1, 1, 2)))
            text += "".join(generate_near_match(matcher, value[2], rng) for _ in range(count))
        elif op is ops.LITERAL:
            text += chr(value)
        elif op in (ops.IN, ops.ANY, ops.NOT_LITERAL):
            set_members = (
                [
                    chr(member if member_op is ops.LITERAL else member[0])
                    for member_op, member in value
                    if member_op in (ops.LITERAL, ops.RANGE)
                ]
                if op is ops.IN
                else []
            )
            matches_character = matcher.get_leaf_matcher(node, matcher.tree.state.flags)
            text += rng.choice(
                [character for character in (*ALPHABET, *set_members) if matches_character(character)] or ALPHABET
            )
    return text


def generate_inputs(pattern):
    """Return seeded (head, repeated part, tail) triples.

    The head and the part come from a near match; the tail usually makes the match fail.
    """
    matcher, rng, inputs = CountingMatcher(pattern), random.Random(ascii(pattern.pattern)), {}
    for _ in range(INPUT_COUNT):
        text = generate_near_match(matcher, matcher.tree, rng) or rng.choice(ALPHABET)
        start = rng.choice((0, rng.randrange(len(text)), rng.randrange(len(text))))
        end = start + rng.choice((1, 1, 2, rng.randint(1, len(text))))
        part = rng.choice((text[start:end],) * 4 + (" ", rng.choice(ALPHABET)))
        inputs[text[:start], part, rng.choice(("", "\0", "a\0", "a", "\na", text[end:] + "\0"))] = None
    return list(inputs)


@cache
def find_superlinear_input(pattern, method):
    """Return a triple of `generate_inputs` on which the step count grows faster than the input, or None."""
    matcher = CountingMatcher(pattern)

    def is_superlinear(head, part, tail, count):
        steps = []
        for repeat_count in (count, 2 * count, 3 * count):
            matcher.find_spans(method, head + part * repeat_count + tail)
            steps.append(matcher.steps)
        return (steps[2] - steps[1]) - (steps[1] - steps[0]) > count * count / 8

    for candidate in generate_inputs(pattern):
        try:
            if is_superlinear(*candidate, 4) and is_superlinear(*candidate, 24):
                return candidate
        except StepLimitError:
            return candidate
    return None
