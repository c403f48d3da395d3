"""Parsing Markdown into a flat list of the blocks that team files use."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from avatar_bridge.common.text import truncate_line

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_LINE_BREAK_TAG = re.compile(r"<br\b", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n[\w-]+:.*?\n---[ \t]*\n", re.DOTALL)
_ANSI_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # in text that was copied from a terminal
_PLACEHOLDER = re.compile(r"(?<![\w/$])\{[^\W\d][^{}]*\}")  # but not `/users/{id}` or `${HOME}`


class InlineText(NamedTuple):
    """The content of a paragraph, heading or table cell, without its markup."""

    plain: str = ""
    link: str | None = None  # the target of its first link
    is_struck_out: bool = False


class Block(NamedTuple):
    """One heading, paragraph, quote, top-level list item or table."""

    kind: Literal["heading", "paragraph", "quote", "item", "table"]
    headings: tuple[str, ...]  # the enclosing headings, outermost first, without the document's title
    text: InlineText = InlineText()
    rows: tuple[list[InlineText], ...] = ()  # for a table: the header row, and then the body rows


def parse_blocks(source: str) -> Iterator[Block]:
    """Yield the blocks of the Markdown `source`, ignoring front matter and ANSI color codes."""
    headings: dict[int, str] = {}
    open_tokens: list[Token] = []
    rows: list[list[InlineText]] = []
    has_seen_title = False
    for token in _PARSER.parse(_FRONT_MATTER.sub("", _ANSI_COLOR_CODE.sub("", source))):
        if token.nesting == 1:
            open_tokens.append(token)
            if token.type == "tr_open":
                rows.append([])
        elif token.nesting == -1:
            open_tokens.pop()
            if token.type == "table_close":
                yield Block("table", tuple(headings.values()), rows=tuple(rows))
                rows = []
        elif token.type == "inline":
            text = _extract_text(token)
            tags = [open_token.tag for open_token in open_tokens]
            if rows:
                rows[-1].append(text)
            elif open_tokens[-1].type == "heading_open":
                level = int(tags[-1][1])
                headings = {outer_level: title for outer_level, title in headings.items() if outer_level < level}
                yield Block("heading", tuple(headings.values()), text)
                if has_seen_title or level > 1:
                    # Truncated, because callers search it again for each block below it.
                    headings[level] = truncate_line(text.plain) or ""
                has_seen_title = True
            elif tags.count("li") == 1:
                yield Block("item", tuple(headings.values()), text)
            else:
                yield Block("quote" if "blockquote" in tags else "paragraph", tuple(headings.values()), text)


def find_field_value(blocks: list[Block], name: str) -> str | None:
    """Return the value of the first line in `blocks` such as `**Role:** Tester`, given its lower-case `name`."""
    prefix = f"{name}:"
    lines = (line for block in blocks for line in block.text.plain.split("\n"))
    return next((reject_placeholder(line[len(prefix) :]) for line in lines if line.lower().startswith(prefix)), None)


def reject_placeholder(text: str | None) -> str | None:
    """Return `text` as one truncated line, or None if it is blank or still has a template's `{placeholder}`."""
    return None if _PLACEHOLDER.search(text or "") else truncate_line(text)


def _extract_text(inline_token: Token) -> InlineText:
    normal_parts: list[str] = []
    struck_parts: list[str] = []
    parts = normal_parts
    link = None
    for child in inline_token.children or []:
        if child.type in ("text", "code_inline"):
            parts.append(child.content)
        elif child.type.endswith("break") or _LINE_BREAK_TAG.match(child.content):
            parts.append("\n")
        elif child.type in ("s_open", "s_close"):
            parts = struck_parts if child.type == "s_open" else normal_parts
        elif child.type == "link_open":
            link = link or _PARSER.normalizeLinkText(str(child.attrs["href"]))
    text = "".join(normal_parts).strip()
    # "~~Old~~ New" is a correction; "~~Old~~" and "~~Old~~ (left)" are struck out.
    if struck_parts and not any(map(str.isalnum, text.partition("(")[0])):
        return InlineText("".join(struck_parts).strip(), link, is_struck_out=True)
    return InlineText(text, link)
