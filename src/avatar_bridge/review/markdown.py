"""Parses Markdown into a tree of plain elements. HTML stays text and an image becomes a link, so nothing is loaded."""

from collections.abc import Iterable
from functools import cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from avatar_bridge.common.text import escape_invisible_characters
from avatar_bridge.schema.markdown import Element, Markdown

_MAX_PARSED_LENGTH = 100_000  # parsing a longer text would take seconds
_MAX_DEPTH = 40


def parse_markdown(text: str | None) -> Markdown:
    """Return the tree of `text`. A text over `_MAX_PARSED_LENGTH` becomes one preformatted block."""
    if not text:
        return []
    if len(text) > _MAX_PARSED_LENGTH:
        return [_create_element("pre", text)]
    root = _create_element("div")
    _append_tokens(_get_parser().parse(text), [root])
    return root["children"]


def parse_escaped_markdown(text: str) -> Markdown:
    """Return the tree of `text`, with each invisible character escaped, including one that an HTML entity encodes."""
    return _escape_nodes(parse_markdown(escape_invisible_characters(text.replace("\r\n", "\n"))))


@cache
def _get_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_DEPTH}).enable(["table", "strikethrough"])
    # A link definition would vanish from the text, and a link that the parser rejects would not show its target.
    parser.disable("reference")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    return parser


def _escape_nodes(nodes: Markdown) -> Markdown:
    return [
        escape_invisible_characters(node)
        if isinstance(node, str)
        else {**node, "children": _escape_nodes(node["children"])}
        for node in nodes
    ]


def _append_tokens(tokens: Iterable[Token], stack: list[Element]) -> None:
    """Append the nodes for `tokens` to the last element of `stack`, which holds the open elements."""
    for token in tokens:
        parent = stack[-1]
        if token.hidden:  # a paragraph in a tight list
            continue
        if token.nesting > 0 and len(stack) >= _MAX_DEPTH:
            stack.append(parent)  # deeper elements are flattened into `parent`
        elif token.nesting > 0:
            stack.append(_create_container(token))
            parent["children"].append(stack[-1])
        elif token.nesting < 0:
            stack.pop()
        elif token.type == "inline":
            _append_tokens(token.children or (), stack)
        else:
            parent["children"].append(_create_leaf(token))


def _create_container(token: Token) -> Element:
    element = _create_element(token.tag)
    if token.tag == "a":
        element["target"] = escape_invisible_characters(str(token.attrGet("href")))
    elif (start := token.attrGet("start")) is not None:
        element["start"] = int(start)
    return element


def _create_leaf(token: Token) -> Element | str:
    match token.type:
        case "image":
            return {**_create_element("a", f"Image: {token.content}".rstrip(": ")), "target": str(token.attrGet("src"))}
        case "fence" | "code_block":
            return _create_element("pre", token.content)
        case "code_inline":
            return _create_element("code", token.content)
        case "softbreak" | "hardbreak" | "hr":
            return _create_element(token.tag)
    return token.content


def _create_element(tag: str, *texts: str) -> Element:
    return {"tag": tag, "children": list(texts)}
