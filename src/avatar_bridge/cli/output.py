"""Printing lines, tables, JSON and CSV. Event text is untrusted, so its control characters are replaced.

Tables do not use rich. With rich 15, a short `history` takes about 15% more CPU time, and one of 1,000 rows four times
as much.
"""

import io
import json
import re
import sys
import unicodedata
from collections.abc import Collection, Iterable, Sequence
lazy import csv
lazy import shutil

from avatar_bridge.common.formatting import format_decimal
from avatar_bridge.common.text import replace_control_characters
lazy from avatar_bridge.common.redaction import mask_secrets

_COLUMN_SEPARATOR = "  "
_MIN_COLUMN_WIDTH = 8
# Where the list separator is a semicolon, a spreadsheet starts a cell after each one.
_FORMULA_START = r'(?:^|;)(?=[ "]{0,9}[=+@＝＋－＠-])'


def print_line(text: str = "") -> None:
    """Print `text` with its control characters replaced."""
    print(replace_control_characters(text))


def print_json(value: object) -> None:
    """Print `value` as one line of JSON, in which escapes replace all control and non-ASCII characters."""
    print(json.dumps(value, separators=(",", ":")))


def print_table(
    titles: Sequence[str], rows: Iterable[Sequence[object]], *, untruncated_columns: Collection[str] = ()
) -> None:
    """Print `rows` under `titles`, one line each. None prints as `-`.

    In a terminal, columns are truncated to fit its width, except those whose title is in `untruncated_columns`: use
    that for ids that the user may copy. Output to a pipe or a file is never truncated.
    """
    table = [list(titles), *([_format_table_cell(value) for value in row] for row in rows)]
    widths = [max(map(_measure_width, column)) for column in zip(*table, strict=True)]
    truncatable_indexes = [index for index, title in enumerate(titles) if title not in untruncated_columns]
    if sys.stdout.isatty() and truncatable_indexes:
        _shrink_to_terminal(widths, truncatable_indexes)
    print("\n".join(_COLUMN_SEPARATOR.join(map(_fit_to_width, row, widths, strict=False)).rstrip() for row in table))


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `headers` as CSV, with credentials masked and spreadsheet formulas escaped."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([headers, *(map(_format_csv_cell, row) for row in rows)])
    # The byte order mark makes a spreadsheet read the file as UTF-8.
    sys.stdout.buffer.write(buffer.getvalue().encode("utf-8-sig", "replace"))


def _format_csv_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        return value
    line = replace_control_characters(" ".join(mask_secrets(value).split()))
    return re.sub(_FORMULA_START, r"\g<0>'", line)


def _format_table_cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return format_decimal(value)
    return "-" if value is None else replace_control_characters(" ".join(str(value).split()))


def _shrink_to_terminal(widths: list[int], truncatable_indexes: list[int]) -> None:
    """Reduce `widths` in place until the table fits: first the last truncatable column, and then the widest."""
    available_width = shutil.get_terminal_size().columns - len(_COLUMN_SEPARATOR) * (len(widths) - 1)
    last_index = truncatable_indexes[-1]
    excess_width = sum(widths) - available_width
    widths[last_index] = min(widths[last_index], max(_MIN_COLUMN_WIDTH, widths[last_index] - excess_width))
    while sum(widths) > available_width:
        widest_index = max(truncatable_indexes, key=widths.__getitem__)
        if widths[widest_index] <= _MIN_COLUMN_WIDTH:
            break
        widths[widest_index] -= 1


def _measure_width(text: str) -> int:
    """Return the terminal cells that `text` occupies: 2 for a wide character, 0 for a combining or format one."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Cf")
    )


def _fit_to_width(text: str, width: int) -> str:
    """Return `text` padded or truncated to `width` terminal cells."""
    if _measure_width(text) > width:
        text = text[: width - 1]
        while _measure_width(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - _measure_width(text))
