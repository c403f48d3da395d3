"""No regular expression in the product takes more than linear time. Steps are counted; nothing is timed."""

import ast
import importlib
import re
from pathlib import Path

import pytest

import avatar_bridge
from tests.support.regex_steps import CountingMatcher, find_superlinear_input, generate_inputs

PACKAGE = Path(avatar_bridge.__file__).parent
SEARCH_METHODS = ("search", "sub", "subn", "split", "findall", "finditer")
METHODS = {"match": "match", "fullmatch": "fullmatch"} | dict.fromkeys(SEARCH_METHODS, "search")
FLAGS_POSITION = {"compile": 1, "split": 3, "sub": 4, "subn": 4}  # else 2


def find_patterns(source, namespace):
    """Yield (line, pattern, method) for each call of `re` in `source`. The pattern is None if it is not a constant."""
    nodes = list(ast.walk(ast.parse(source)))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    for node in nodes:
        match node:
            case ast.ImportFrom(module="re") | ast.alias(name="re", asname=str()):
                yield node.lineno, None, "import"
            case ast.Call(ast.Attribute(ast.Name("re"), function)) if function in (*METHODS, "compile"):
                position = FLAGS_POSITION.get(function, 2)
                flags = [*node.args[position:], *(keyword.value for keyword in node.keywords if keyword.arg == "flags")]
                try:
                    pattern = re.compile(*(eval(ast.unparse(part), namespace) for part in (node.args[0], *flags)))
                    if isinstance(pattern.pattern, bytes):  # the matcher takes text, and the steps are the same
                        pattern = re.compile(pattern.pattern.decode("latin-1"), pattern.flags | re.ASCII)
                except NameError:
                    pattern = None
                methods = {METHODS[function]} if function in METHODS else find_used_methods(node, parents)
                yield from ((node.lineno, pattern, method) for method in sorted(methods))


def find_used_methods(compiled, parents):
    """Return the methods called on the pattern `compiled`, if it is a private constant, or else the worst cases."""
    match parents[compiled]:
        case ast.Assign([ast.Name(name) as target]) if name.startswith("_"):
            uses = [
                parent for node, parent in parents.items() if getattr(node, "id", None) == name and node is not target
            ]
            if uses and all(getattr(use, "attr", None) in METHODS for use in uses):
                return {METHODS[use.attr] for use in uses}
    return {"search", "fullmatch"}


def collect_product_patterns():
    for path in sorted(PACKAGE.rglob("*.py")):
        if re.search(r"\b(?:import|from) re\b", source := path.read_text(encoding="utf-8")):
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            for line, pattern, method in find_patterns(source, vars(importlib.import_module(name))):
                yield pytest.param(pattern, method, id=f"{path.relative_to(PACKAGE).as_posix()}:{line}-{method}")


PATTERNS = list(collect_product_patterns())


@pytest.mark.parametrize(("pattern", "method"), PATTERNS)
def test_step_count_is_linear_in_input_length(pattern, method):
    assert pattern, "write `import re`, and build the pattern from constants, so that it can be checked"
    slow_input = find_superlinear_input(pattern, method)
    assert not slow_input, "{!r} is slow on {!r} + {!r} * n + {!r}".format(pattern.pattern, *slow_input)


def test_counting_matcher_agrees_with_re():
    assert PATTERNS
    for pattern, method in (case.values for case in PATTERNS if case.values[0]):
        matcher = CountingMatcher(pattern, exact_bounds=True)
        for text in map("".join, generate_inputs(pattern)[:20]):
            match = getattr(pattern, method)(text)
            assert matcher.find_spans(method, text)[:1] == ([match.span()] if match else []), (pattern, text)


@pytest.mark.parametrize(
    ("pattern", "method"),
    [
        (r"(?::\w+:|.\ufe0f|[^\w)}>\].!?+#\u0300-\u1fff\ufffd])+$", "match"),
        (r"(?s)<<-?\s*['\"]?(\w+)['\"]?.*?\n\s*\1\b", "search"),
        (r"\s*\([^()]*\)$", "search"),
        (r"[\s|:-]*-[\s|:-]*", "fullmatch"),
        (r"(?s)/\*.*?\*/", "search"),
        (r"\s++$", "search"),
        (r"key: (.{1,1024}?)\s*$", "match"),
    ],
)
def test_superlinear_patterns_are_detected(pattern, method):
    assert find_superlinear_input(re.compile(pattern), method)


def test_patterns_are_found_in_every_call_form():
    source = "_A = re.compile('a', re.I)\n_A.match(x)\nB = [re.compile(P)]\nre.sub('c', '', x)\nre.match(x, x)"
    assert sorted(find_patterns(source, {"re": re, "P": "b"})) == [
        (1, re.compile("a", re.I), "match"),
        (3, re.compile("b"), "fullmatch"),
        (3, re.compile("b"), "search"),
        (4, re.compile("c"), "search"),
        (5, None, "match"),
    ]
