"""Parsing `team.md`, the authoritative list of a team's members. Users and models edit it, so its format varies."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from avatar_bridge.common.text import normalize_name, truncate_line
from avatar_bridge.squad.files import TeamFileError
from avatar_bridge.squad.markdown import Block, InlineText, find_field_value, parse_blocks, reject_placeholder
from avatar_bridge.squad.roster import DEFAULT_COORDINATOR

# Markdown is slow to parse, so these are checked first. A team of 300 needs a fraction of each.
MAX_TEAM_FILE_BYTES = 256 * 2**10
_MAX_LINES = 5000
_MAX_CELLS = 30_000

_MAX_TEAM_NAME_LENGTH = 40


def _build_word_pattern(pattern: str) -> str:
    return rf"(?i)\b(?:{pattern})\b"


# Column titles as `normalize_name` returns them, in order of preference.
_TITLE_PATTERNS_BY_COLUMN = {
    "name": (
        re.compile(
            "(cast|agent|member|display|character|persistent|code)?name|nombre|nome?|naam|namn|navn|名前|名称|姓名|이름|имя"
        ),
        re.compile("(team|squad|crew)?(agent|member)e?s?|character|persona|who|cast|handle|miembro|membr[eo]|mitglied"),
    ),
    "role": (
        re.compile(".{0,8}roles?|role.*|rol|rolle|ruolo|papel|funcao|fonction|役割|角色|역할|роль"),
        re.compile("(job)?title|position|function|job|speciali?ty|specialization|discipline"),
        re.compile("responsibilit.*|focus.*|expertise|domain|area"),
    ),
    "charter": (re.compile("charter.*"), re.compile("file|path|folder|profile")),
    "status": (re.compile("status|state|estado|statut|active"),),
}
# Words in the headings above a table or a list.
_TEAM_HEADING = re.compile(
    _build_word_pattern("members?|roster|agents|cast|crew|squad|team|miembros|membros|membres|mitglieder|equip[eo]")
)
_UNRELATED_HEADING = re.compile(
    _build_word_pattern("humans?|people|stakeholders|coding agent|routing|ceremonies|ownership|changelog")
)
# It does not apply under a roster heading: "Full-Stack" under "Members" is a part of the team.
_TOOLING_HEADING = re.compile(_build_word_pattern("stack|models?"))
_ROSTER_HEADING = re.compile(_build_word_pattern("members?|roster"))
_GROUP_TITLE = re.compile(_build_word_pattern("team|members"))  # "Core Team (13 specialists)" is no member
_COORDINATOR_WORD = re.compile(_build_word_pattern("coordinators?|coordinador|coordenador"))
_RETIRED_WORD = re.compile(
    _build_word_pattern(
        "retired|alumn(?:i|us|a)|former|past|inactive|archived|removed|departed|decommissioned|offboarded"
    )
)
# "Active, former tester" and "Nemo (former Fogg)" describe the past, and do not mean that the member is retired.
_ACTIVE_STATUS = re.compile(r"^\W*active\b|\b(?:former|past)\s+(?!(?:team )?member)\w", re.IGNORECASE)
_HUMAN_MARKER = re.compile(
    r"^\W*human\b(?!-(?!in-the)| (?:resources|computer|factors|interface|language))|\(human\)", re.IGNORECASE
)
_PLACEHOLDER_NAME = re.compile(r"@.*|[({<\[].*[)}>\]]|tbd|n/a|none|none yet|\W*", re.IGNORECASE)
# A U+FFFD that is part of a word is a lost letter; any other is a lost emoji.
_LEADING_DECORATION = re.compile(r"(?::\w+:|.\ufe0f|[^\w@({<\[\ufffd]|\ufffd(?![a-z]))*")
# Matched against the reversed text: a search for a pattern that ends in `$` would start again at each character.
_REVERSED_TRAILING_DECORATION = re.compile(r"(?::\w+:|\ufe0f.|[^\w)}>\].!?+#\u0300-\u1fff\ufffd]|\ufffd(?!\w))*")
_NAME_AND_ROLE = re.compile(r"(?P<name>[^:(\n]{1,40}?)\s*(?:[:—–(]|\s-\s)\s*(?P<role>[^)—–\n]+)")
_GENERIC_TITLE = re.compile(r"^\W*(?:(?:the|ai|squad|team|roster|members)\b\W*)+", re.IGNORECASE)
_DELIMITER_ROW = re.compile(r"[\s|:]*-[\s|:-]*")
_CONFLICT_MARKER = re.compile(r"^(?:<{7} |={7}$|>{7} ).*\n?", re.MULTILINE)
_BLANK_OR_COMMENT_LINE = re.compile(r"\s*(?:<!--.*-->\s*)?")


class MemberRow(NamedTuple):
    """One member, from a table row or a list item."""

    name: str
    role: str | None
    charter_path: str | None = None  # as written in the file
    is_retired: bool = False


class TeamFile(NamedTuple):
    """The content of `team.md`."""

    rows: tuple[MemberRow, ...] = ()
    team_name: str | None = None
    coordinator: str | None = None


def parse_team_file(source: str) -> TeamFile:
    """Return the content of the Markdown `source`.

    Raises TeamFileError if it is too large or, with a partial result, if it seems partially written or lists no team.
    """
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    has_merge_conflict = "\n<<<<<<< " in f"\n{source}"
    markdown = _rejoin_tables(_CONFLICT_MARKER.sub("", source) if has_merge_conflict else source)
    _check_size(markdown.split("\n"))
    blocks = list(parse_blocks(markdown))
    tables = _find_member_tables(blocks)
    rows_with_headings = [
        (table.headings, row) for table in tables for row in _parse_table_rows(table)
    ] or _find_list_rows(blocks)

    rows: list[MemberRow] = []
    coordinators: list[str] = []
    for headings, row in rows_with_headings:
        is_in_coordinator_section = any(
            _COORDINATOR_WORD.search(title) and not _TEAM_HEADING.search(title) for title in headings[-1:]
        )
        has_coordinator_role = _COORDINATOR_WORD.fullmatch(row.role or "") and not coordinators
        if not row.is_retired and (
            is_in_coordinator_section or has_coordinator_role or row.name == DEFAULT_COORDINATOR
        ):
            coordinators.append(row.name)
            if is_in_coordinator_section or not row.charter_path or row.name == DEFAULT_COORDINATOR:
                continue  # it is only the coordinator, and no member
        rows.append(row)
    team_file = TeamFile(tuple(rows), _find_team_name(blocks), coordinators[0] if coordinators else None)

    if has_merge_conflict:
        raise TeamFileError("has an unresolved merge conflict", team_file)
    if _ends_mid_row(source):
        raise TeamFileError("ends in the middle of a table row", team_file)
    if not rows and all(_COORDINATOR_WORD.search(" ".join(table.headings)) for table in tables):
        raise TeamFileError("has no table of members, with a Name and a Role column", team_file)
    return team_file


def _check_size(lines: list[str]) -> None:
    if len(lines) > _MAX_LINES:
        raise TeamFileError(f"has more than {_MAX_LINES:,} lines")
    # The parser pads each row to the width of its table's delimiter row, so even a short row costs that many cells.
    cell_count = width = 0
    for line in lines:
        if not line.strip(" \t"):
            width = 0
        elif _DELIMITER_ROW.fullmatch(line.replace(">", "")):
            width = max(width, line.count("|"))
        cell_count += width
    if cell_count > _MAX_CELLS:
        raise TeamFileError(f"has more than {_MAX_CELLS:,} table cells")


def _rejoin_tables(source: str) -> str:
    """Remove the blank lines and comments between the rows of a table, at which Markdown would end the table."""
    lines = [line.lstrip() if line.lstrip().startswith("|") else line for line in source.split("\n")]
    output_lines: list[str] = []
    last_row_index = None
    for line, next_line in pairwise([*lines, ""]):
        if line.startswith("|"):
            starts_new_table = _DELIMITER_ROW.fullmatch(next_line) and not _DELIMITER_ROW.fullmatch(line)
            if last_row_index is not None and not starts_new_table:
                del output_lines[last_row_index + 1 :]
            last_row_index = len(output_lines)
        elif not _BLANK_OR_COMMENT_LINE.fullmatch(line):
            last_row_index = None
        output_lines.append(line)
    return "\n".join(output_lines)


def _ends_mid_row(source: str) -> bool:
    previous_line, last_line = (line.strip() for line in ["", *source.rsplit("\n", 2)][-2:])
    has_outer_pipes = previous_line.startswith("|") and previous_line.endswith("|")
    has_name_and_role = last_line.endswith("|") and last_line.count("|") > 2  # authors often omit the last cells
    return (
        has_outer_pipes
        and not has_name_and_role
        and last_line.startswith("|")
        and last_line.count("|") < previous_line.count("|")
    )


def _find_column_indexes(table: Block) -> dict[str, int]:
    """Return the index of each column of `_TITLE_PATTERNS_BY_COLUMN` that `table` has."""
    titles = [normalize_name(cell.plain) for cell in table.rows[0]]
    columns: dict[str, int] = {}
    for column, patterns in _TITLE_PATTERNS_BY_COLUMN.items():
        matching_indexes = (
            index for pattern in patterns for index, title in enumerate(titles) if pattern.fullmatch(title)
        )
        free_index = next((index for index in matching_indexes if index not in columns.values()), None)
        if free_index is not None:
            columns[column] = free_index
    return columns


def _find_member_tables(blocks: list[Block]) -> list[Block]:
    """Return the tables that list members: by their columns, or if that finds no active member, by their headings."""
    tables = [
        (block, _find_column_indexes(block))
        for block in blocks
        if block.kind == "table" and not _is_unrelated_section(block.headings)
    ]
    tables_with_names = [(table, columns) for table, columns in tables if "name" in columns]
    certain_tables = [
        table
        for table, columns in tables_with_names
        if "role" in columns or "charter" in columns or _is_retired_section(table.headings)
    ]
    if any(_TEAM_HEADING.search(" ".join(table.headings)) for table in certain_tables):
        # Beside the real roster, "Name | Path" or "Name | Function" lists something else.
        certain_tables = [table for table in certain_tables if _is_clearly_member_table(table)]
    if any(
        not _COORDINATOR_WORD.search(" ".join(table.headings)) and not _is_retired_section(table.headings)
        for table in certain_tables
    ):
        return certain_tables
    certain_table_ids = set(map(id, certain_tables))
    likely_tables = (
        table
        for table, _ in tables_with_names or tables
        if id(table) not in certain_table_ids and _is_team_section(table.headings)
    )
    return [*certain_tables, *likely_tables]


def _is_clearly_member_table(table: Block) -> bool:
    unambiguous_titles = (_TITLE_PATTERNS_BY_COLUMN["role"][0], _TITLE_PATTERNS_BY_COLUMN["charter"][0])
    has_matching_heading = any(
        pattern.search(" ".join(table.headings)) for pattern in (_TEAM_HEADING, _COORDINATOR_WORD, _RETIRED_WORD)
    )
    return has_matching_heading or any(
        title.fullmatch(normalize_name(cell.plain)) for cell in table.rows[0] for title in unambiguous_titles
    )


def _is_unrelated_section(headings: tuple[str, ...]) -> bool:
    is_tooling_section = any(map(_TOOLING_HEADING.search, headings)) and not any(map(_ROSTER_HEADING.search, headings))
    return is_tooling_section or any(map(_UNRELATED_HEADING.search, headings))


def _is_team_section(headings: tuple[str, ...]) -> bool:
    return not headings or bool(_TEAM_HEADING.search(headings[-1]))


def _is_retired_section(headings: tuple[str, ...]) -> bool:
    return any(map(_RETIRED_WORD.search, headings))


def _indicates_retirement(text: str) -> bool:
    return bool(_RETIRED_WORD.search(text)) and not _ACTIVE_STATUS.search(text)


def _parse_table_rows(table: Block) -> Iterator[MemberRow]:
    columns = _find_column_indexes(table)
    for cells in table.rows[1:]:
        name = cells[columns.get("name", 0)]
        role, charter, status = (
            cells[columns[column]] if column in columns else InlineText() for column in ("role", "charter", "status")
        )
        paths = (charter.link, charter.plain, *(cell.link for cell in cells))
        path = next((path for path in paths if path and ("/" in path or "\\" in path) and "://" not in path), None)
        if not _HUMAN_MARKER.search(status.plain) and (row := _build_row(name, role.plain, path, table.headings)):
            yield row._replace(is_retired=True) if _indicates_retirement(status.plain.partition("(")[0]) else row


def _find_list_rows(blocks: list[Block]) -> list[tuple[tuple[str, ...], MemberRow]]:
    """Return the members of a file without a table. A "Members" section excludes lists such as "Team decisions"."""
    rows = list(_parse_list_rows(blocks))
    if not any(_ROSTER_HEADING.search(title) for headings, _ in rows for title in headings):
        return rows
    patterns = (_ROSTER_HEADING, _COORDINATOR_WORD, _RETIRED_WORD)
    return [
        (headings, row) for headings, row in rows if any(pattern.search(" ".join(headings)) for pattern in patterns)
    ]


def _parse_list_rows(blocks: list[Block]) -> Iterator[tuple[tuple[str, ...], MemberRow]]:
    """Yield each `- Ned — Backend` or `### Ned — Backend` in a section about members, with its headings."""
    for block in blocks:
        is_member_section = block.headings and (
            _is_team_section(block.headings) or _is_retired_section(block.headings[-1:])
        )
        if block.kind in ("item", "heading") and is_member_section and not _is_unrelated_section(block.headings):
            match = _NAME_AND_ROLE.match(block.text.plain)
            if match and block.kind == "heading" and _GROUP_TITLE.search(match["name"]):
                continue
            if match and (
                row := _build_row(block.text._replace(plain=match["name"]), match["role"], None, block.headings)
            ):
                yield block.headings, row


def _build_row(cell: InlineText, role: str, charter_path: str | None, headings: tuple[str, ...]) -> MemberRow | None:
    """Return the member whose name is in `cell`, or None if it is a placeholder or a human."""
    name, _, remark = (truncate_line(cell.plain) or "").partition(" (")
    is_retired = (
        cell.is_struck_out
        or _is_retired_section(headings)
        or _indicates_retirement(remark)
        or "_alumni" in (charter_path or "")
    )
    name = _strip_decoration(name if is_retired or not remark else f"{name} ({remark}")
    if (
        _PLACEHOLDER_NAME.fullmatch(name)
        or _HUMAN_MARKER.search(role)
        or _HUMAN_MARKER.search(remark)
        or not normalize_name(name)
    ):
        return None
    return MemberRow(name, reject_placeholder(_strip_decoration(" ".join(role.split()))), charter_path, is_retired)


def _strip_decoration(text: str) -> str:
    """Return `text` without leading and trailing emoji and symbols."""
    reversed_text = _LEADING_DECORATION.sub("", text, count=1)[::-1]
    return _REVERSED_TRAILING_DECORATION.sub("", reversed_text, count=1)[::-1]


def _find_team_name(blocks: list[Block]) -> str | None:
    quote = next((block.text.plain for block in blocks[:2] if block.kind == "quote"), "")
    title = next((block.text.plain for block in blocks[:1] if block.kind == "heading"), "")
    for text in (quote, find_field_value(blocks, "project") or "", _GENERIC_TITLE.sub("", title)):
        name = re.split(r"\s[—–-]\s", truncate_line(text) or "")[0]
        if reject_placeholder(name) and len(name) <= _MAX_TEAM_NAME_LENGTH:
            return name
    return None
