"""Masking credentials in text that is stored or passed on."""

import re

MASK = "[redacted]"

# Each pattern matches a whole credential. The lengths are lower bounds, so a truncated credential still matches.
_CREDENTIAL_FORMATS = {
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{16,}+|github_pat_\w{16,}+",
    "GitLab": r"gl(?:pat|dt|rt|ptt|cbt)-[\w-]{16,}+(?:\.\w++)*+",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    "Google": r"AIza[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{20,}+",
    "Microsoft Entra": r"[\w~.]{3}\dQ~[\w~.-]{30,}+",
    "OpenAI, Anthropic": r"sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{16,}+|(?=[\w-]{0,80}?[A-Za-z0-9]{20})[\w-]++)",
    "Other model providers": r"(?:hf_|gsk_|r8_|xai-|pplx-|nvapi-)[A-Za-z0-9]{30,}+[\w-]*+",
    "Slack": r"(?:xox[abeoprs]|xapp)-[\w-]{10,}+|(?<=hooks\.slack\.com/services/)[\w/]{20,}+",
    "Stripe": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}+",
    "Package registries": r"npm_[A-Za-z0-9]{30,}+|pypi-AgE[\w-]{20,}+|dckr_pat_[\w-]{20,}+",
    "DigitalOcean, SendGrid": r"do[por]_v1_[a-f0-9]{32,}+|SG\.[\w-]{16,}+\.[\w-]{16,}+",
    "JWT": r"eyJ[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*+){0,3}",
}
_PRIVATE_KEY = r"-----BEGIN[A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END[A-Z0-9 ]{0,60}-----|\Z)"

# How the name of a secret argument ends. `max_tokens` and `password_file` name no secret.
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|authorization|cookie|(?:(?<=_)|(?<=--))(?:pass|pwd|pat)"
    r"|(?:api|access|account|app|auth|encryption|license|master|private|secret|signing|subscription)[ _-]?key)"
)
_VALUE = r"""(?P<value>\\?"[^"\n]{1,4096}+"|'[^'\n]{1,4096}+'|[^\s"'`;&,]++)"""
_ASSIGNMENT = re.compile(
    rf"{_SECRET_NAME}(?:\\?[\"']|\*\*)?(?P<operator>[ \t]{{0,8}}(?::=|=>|[=:])(?!=)(?:\*\*)?| is(?= )|(?= ))"
    rf"[ \t]{{0,8}}(?P<scheme>(?:Bearer|Basic|token) )?{_VALUE}",
    re.IGNORECASE,
)
# In these, only the group `value` is the credential.
_CREDENTIAL_CONTEXTS = (
    re.compile(r"://[^\s/:@]{0,256}+:(?P<value>[^\s/]{1,256})@"),
    re.compile(r"Bearer (?P<value>(?=[\w.~+/-]{0,80}?\d)[\w.~+/-]{16,}+=*+)"),
    re.compile(r"[?&]sig=(?P<value>[\w%+/=]{20,}+)"),
    re.compile(r" (?:-u|--user)[ =][\"']?[\w.@+-]{1,100}+:(?!\d++\b|root\b)(?P<value>[^\s\"']++)"),  # as for curl
)
# A variable, a placeholder, a call, a constant of a language, or the next option.
_REFERENCE = re.compile(
    r"[$%<{\[()*…-]|[\w.]{1,200}+[(\[]|(?:process\.env|os|self|this|config|settings|secrets|env)\."
    r"|(?:true|false|null|none|undefined|str|string)\W*\Z",
    re.IGNORECASE,
)
_NAME_PREFIX = re.compile(r"[\w-]{0,64}")
_IDENTIFIER = re.compile(r"_|[a-z][A-Z]|[a-z]-[A-Za-z]")
_RANDOM_VALUE = re.compile(r"(?=.{0,80}?[0-9])(?=.{0,80}?[A-Za-z])[^/.][^ ]{5,}")
_ARGUMENT_NAME = re.compile(rf"{_SECRET_NAME}(?:[_-]?value)?\Z", re.IGNORECASE)
_ANY_CREDENTIAL_FORMAT = re.compile(
    rf"{_PRIVATE_KEY}|(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=%\w\w))(?:{'|'.join(_CREDENTIAL_FORMATS.values())})", re.ASCII
)
# Most text matches neither of these, and they are ten times faster than the patterns that they guard.
_FORMAT_HINT = re.compile(r"(?<![\w~.-])[\w~.-]{15}|PRIVATE KEY|/services/", re.ASCII)
_NAME_HINT = re.compile("pass|secret|token|credential|authorization|cookie|key|pwd|[_-]pat")


def mask_secrets(text: str) -> str:
    """Return `text` with each credential replaced by `MASK`.

    A credential has a known format, or is the value of an argument with a secret name. Masking twice changes nothing.
    """
    if _FORMAT_HINT.search(text):
        text = _ANY_CREDENTIAL_FORMAT.sub(MASK, text)
    for pattern in _CREDENTIAL_CONTEXTS:
        text = pattern.sub(_mask_value, text)
    return _mask_assignments(text) if _NAME_HINT.search(text.lower()) else text


def is_secret_name(name: str) -> bool:
    """Return whether a tool argument called `name`, such as `api_key` or `accessToken`, holds a credential."""
    return _ARGUMENT_NAME.search(name[-64:]) is not None


def _mask_assignments(text: str) -> str:
    parts = []
    copied_length = position = 0
    while match := _ASSIGNMENT.search(text, position):
        if _is_secret_assignment(match):
            parts += [text[copied_length : match.start()], _mask_value(match)]
            copied_length = position = match.end()
        else:
            position = match.end("operator")  # the value may be the name of another assignment
    return "".join([*parts, text[copied_length:]])


def _is_secret_assignment(match: re.Match[str]) -> bool:
    """Distinguish `API_KEY=abc` and `--password abc` from prose such as "Reset password: add a form"."""
    value = match["value"]
    operator = match["operator"].strip(" \t*")
    preceding_text = match.string[max(0, match.start() - 64) : match.start()]
    # `match` begins at the end of the name, such as `KEY`. Scan backwards for the rest of it.
    reversed_prefix = _NAME_PREFIX.match(preceding_text[::-1])
    name = (reversed_prefix[0][::-1] if reversed_prefix else "") + match.string[match.start() : match.start("operator")]
    if not operator:
        return name.startswith("-")
    if "=" in operator or match["scheme"] or (operator == ":" and value[0] in "\\\"'"):
        return True
    is_identifier = _IDENTIFIER.search(name) is not None
    return (operator == ":" and is_identifier) or _RANDOM_VALUE.fullmatch(value) is not None


def _mask_value(match: re.Match[str]) -> str:
    """Return the text of `match` with its group `value` masked, unless that only refers to a credential."""
    value = match["value"].strip("\\\"'")
    if not value or _REFERENCE.match(value):
        return match[0]
    start = match.start("value") - match.start() + match["value"].index(value)
    return match[0][:start] + MASK + match[0][start + len(value) :]
