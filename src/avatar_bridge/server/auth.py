"""Authenticates viewers. Listening on loopback is not enough: other users, and any web page, can connect to it."""

import re
import secrets
import time
from hashlib import sha256

_LOOPBACK_HOST_PATTERN = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d{1,5})?", re.IGNORECASE)
_TICKET_LIFETIME_SECONDS = 60


def generate_secret() -> str:
    """Return a random, URL-safe secret."""
    return secrets.token_urlsafe(24)


def is_same_origin(hosts: list[str], origins: list[str]) -> bool:
    """Return whether the `Host` and `Origin` headers are those of our own page, or of a client that is no browser.

    Any port is accepted, because port forwarding may change it.
    """
    if len(hosts) != 1 or not _LOOPBACK_HOST_PATTERN.fullmatch(hosts[0]):
        return False
    return origins in ([], [f"http://{hosts[0]}"])


class TokenAuthenticator:
    """Holds the server's token, and issues tickets.

    A ticket replaces the token in a URL that the model may see. It can be redeemed once, within a minute.
    """

    def __init__(self, token: str) -> None:
        self.token = token
        self._ticket_deadlines: dict[str, float] = {}

    def is_valid_token(self, token: str) -> bool:
        """Return whether `token` is the server's token. The comparison takes constant time."""
        return secrets.compare_digest(hash_secret(token), hash_secret(self.token))

    def issue_ticket(self) -> str:
        """Return a new ticket."""
        now = time.monotonic()
        self._ticket_deadlines = {
            ticket: deadline for ticket, deadline in self._ticket_deadlines.items() if deadline > now
        }
        new_ticket = generate_secret()
        self._ticket_deadlines[new_ticket] = now + _TICKET_LIFETIME_SECONDS
        return new_ticket

    def list_secrets(self) -> list[str]:
        """Return the secrets that authenticate a page: the token, and each ticket that is still valid."""
        now = time.monotonic()
        return [self.token, *(ticket for ticket, deadline in self._ticket_deadlines.items() if deadline > now)]

    def redeem_ticket(self, ticket: str) -> str | None:
        """Invalidate `ticket`, and return the token, or None if `ticket` was not valid."""
        return self.token if self._ticket_deadlines.pop(ticket, 0) > time.monotonic() else None


def hash_secret(secret: str) -> str:
    """Return the SHA-256 digest of `secret` in hexadecimal."""
    return sha256(secret.encode(errors="replace")).hexdigest()
