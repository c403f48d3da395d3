"""Escapes text from events for Markdown, so that it renders as no link, image, mention or HTML.

A backslash does not stop GitHub or GitLab from linking a URL, `@name`, `#12` or a hash, so such words are set as code.
"""

import re
from collections.abc import Iterator

from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.review.markdown import parse_markdown
from avatar_bridge.schema.markdown import Element, Markdown

_AUTOLINK_HINT = re.compile(
    r"[@$]|:/|www\.|[^\s.]\.[^\W\d_]{2}|\d\.\d{1,3}\.\d{1,3}\.\d|[#!]\d|GH-\d|\b[0-9a-f]{7}|:\w++:", re.I
)
_MARKUP_CHARACTER = re.compile(r"[\\`*_\[\]<>&|~#]")
_BLOCK_START = re.compile(r"[-+=]|\d{1,9}(?=[.)])")
_BLOCK_TAGS = frozenset(
    {"p", "li", "tr", "blockquote", "br", "hr", "pre", "ul", "ol", "table", "thead", "tbody"}
    | {f"h{level}" for level in range(1, 7)}
)
_CELL_SEPARATOR = " · "


def escape_inline(text: str) -> str:
    """Return `text` as one escaped line with its credentials masked. It is valid anywhere outside a table."""
    line = " ".join(map(_escape_word, _normalize_line(text).split(" ")))
    if block_start := _BLOCK_START.match(line):
        index = block_start.end() if block_start[0].isdecimal() else 0
        return f"{line[:index]}\\{line[index:]}"
    return line


def format_code_span(text: str) -> str:
    """Return `text` as one code span with its credentials masked."""
    text = _normalize_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def format_blockquote(markdown: str) -> list[str]:
    """Return the lines of a blockquote with the paragraphs and list items of `markdown`.

    Code blocks are omitted, because they may hold commands or output.
    """
    lines: list[str] = []
    for is_item, text in _flatten_blocks(parse_markdown(mask_secrets(markdown)), is_in_item=False):
        if lines and not (is_item and lines[-1].startswith("> - ")):
            lines.append(">")
        bullet = "- " if is_item else ""
        lines.append(f"> {bullet}{escape_inline(text)}")
    return lines


def _normalize_line(text: str) -> str:
    return replace_control_characters(" ".join(mask_secrets(text).split()))


def _escape_word(word: str) -> str:
    if not _AUTOLINK_HINT.search(word):
        return _MARKUP_CHARACTER.sub(r"\\\g<0>", word)
    without_prefix = word.lstrip("(“\"'")
    core = without_prefix.rstrip(".,;:?)”\"'")
    prefix, suffix = word[: len(word) - len(without_prefix)], without_prefix[len(core) :]
    return f"{prefix}{format_code_span(core)}{suffix}"


def _flatten_blocks(nodes: Markdown, *, is_in_item: bool) -> Iterator[tuple[bool, str]]:
    """Yield, for each line of text in `nodes`, whether it is a list item or a table row, and the line."""
    line = ""
    for node in [*nodes, Element(tag="br", children=[])]:
        if isinstance(node, str) or node["tag"] not in _BLOCK_TAGS:
            line += _extract_text(node)
            continue
        if stripped_line := line.strip(_CELL_SEPARATOR):
            yield is_in_item, stripped_line
        line = ""
        if node["tag"] == "pre":
            yield is_in_item, "(A block of code is left out.)"
        elif node["children"]:
            yield from _flatten_blocks(node["children"], is_in_item=is_in_item or node["tag"] in ("li", "tr"))


def _extract_text(node: Element | str) -> str:
    """Return the plain text of an inline `node`, with a link's target in parentheses."""
    if isinstance(node, str):
        return node
    if node["tag"] == "code" and " " in str(node["children"][0]).strip():  # it may be a command
        return "(code)"
    text = " " if node["tag"] == "br" else "".join(map(_extract_text, node["children"]))
    if node["tag"] in ("td", "th"):
        return text + _CELL_SEPARATOR
    return f"{text} ({node['target']})" if node.get("target", text) != text else text
