"""Normalizing, truncating and sanitizing untrusted text."""

import re
import unicodedata
from functools import lru_cache

lazy from avatar_bridge.common.redaction import mask_secrets

MAX_LINE_LENGTH = 200
MAX_TEXT_LENGTH = 4000
_SCAN_FACTOR = 8  # collapsing whitespace shortens a line, so this multiple of its maximum length is examined
_TRUNCATION_MARKER = "\n\n(… cut here …)\n\n"

# These patterns are compiled on first use: most commands need none of them.
# Unicode classifies some emoji as letters or digits. The variation selector U+FE0F after them identifies them.
_ACCENT_OR_EMOJI = "[\u0300-\u036f\u2122\u2139]|.\ufe0f"
_UNDECOMPOSED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_BLANK_CHARACTER_NAMES = "VARIATION SELECTOR|FILLER|GRAPHEME JOINER|PATTERN BLANK"


@lru_cache(maxsize=2048)
def normalize_name(text: str) -> str:
    """Return `text` without case, accents, emoji and separators, as a key by which to compare names."""
    unaccented_text = re.sub(_ACCENT_OR_EMOJI, "", unicodedata.normalize("NFKD", re.sub(_ACCENT_OR_EMOJI, "", text)))
    letters = unaccented_text.casefold().translate(_UNDECOMPOSED_LETTERS)
    # Other combining marks are kept, because they distinguish names in Japanese and the Indic scripts.
    return "".join(letter for letter in letters if letter.isalnum() or unicodedata.category(letter) in ("Mn", "Mc"))


def truncate_text(value: object, max_length: int = MAX_TEXT_LENGTH) -> str | None:
    """Return `value` stripped and truncated to `max_length`, or None if it is blank or not a string."""
    if not isinstance(value, str):
        return None
    text = value.strip()
    return text[: max_length - 1] + "…" if len(text) > max_length else text or None


def truncate_middle(value: object, max_length: int = MAX_TEXT_LENGTH) -> str | None:
    """Like `truncate_text`, but remove the middle: a prompt's request or a reply's conclusion is near the end."""
    if not isinstance(value, str):
        return None
    if len(text := value.strip()) <= max_length:
        return text or None
    half_length = (max_length - len(_TRUNCATION_MARKER)) // 2
    return f"{text[:half_length]}{_TRUNCATION_MARKER}{text[-half_length:]}"


def truncate_line(value: object, max_length: int = MAX_LINE_LENGTH) -> str | None:
    """Like `truncate_text`, but return one line, with its credentials masked."""
    return _mask_and_truncate(value[: max_length * _SCAN_FACTOR], max_length) if isinstance(value, str) else None


@lru_cache(maxsize=512)
def _mask_and_truncate(text: str, max_length: int) -> str | None:
    return truncate_unmasked_line(mask_secrets(text), max_length)  # masked first: a truncated credential may not match


def truncate_unmasked_line(text: str, max_length: int = MAX_LINE_LENGTH) -> str | None:
    """Return `text` on one line of at most `max_length` characters, or None if it is blank. It masks nothing."""
    line = " ".join(text[: max_length * _SCAN_FACTOR].split())
    return truncate_text(line, max_length) if len(line) > max_length else line or None


def replace_control_characters(text: str) -> str:
    """Return `text` with U+FFFD for each control, bidirectional or surrogate character, so it is safe to print."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, "\ufffd", text)


def replace_surrogates(text: str) -> str:
    """Return `text` with `?` for each lone surrogate (an undecodable byte in a path or an argument)."""
    return text.encode(errors="replace").decode()


def truncate_path(path: str, max_length: int = MAX_LINE_LENGTH) -> str | None:
    """Like `truncate_line`, but remove the middle: the end of `path` distinguishes it from other paths."""
    if len(path) > max_length:
        path = mask_secrets(path)  # masked first: a truncated credential may not match
    if len(path) > max_length:
        head_length = max_length // 4
        tail_length = max_length - head_length - 1
        path = f"{path[:head_length]}…{path[-tail_length:]}"
    return truncate_line(path, max_length)


def escape_invisible_characters(text: str) -> str:
    """Return `text` with `⟨U+XXXX⟩` for each invisible or formatting character, except line feed, tab and space."""
    escapes = {
        ord(character): f"⟨U+{ord(character):04X}⟩"
        for character in set(text) - set("\n\t ")
        if unicodedata.category(character)[0] in "CZ"
        or re.search(_BLANK_CHARACTER_NAMES, unicodedata.name(character, ""))
    }
    return text.translate(escapes)
