"""Distinguishes the user from other holders of the token: only the user can read a code in Copilot's terminal."""

import re
import time
from collections.abc import Callable, Sequence

from avatar_bridge.server.auth import generate_secret, hash_secret

_MAX_SAVED_DIGESTS = 64
_MAX_TYPED_CODE_ATTEMPTS = 5
_TYPED_CODE_LIFETIME_SECONDS = 300


class UnlockRegistry:
    """Exchanges each code once for a key, which a page stores to unlock its later connections. It holds only digests.

    A code in a link is too long to guess, so `save_digests` persists it with the keys. A code that the user types is
    short, so it is not saved, and it expires after a few minutes or a few wrong attempts.
    """

    def __init__(
        self,
        link_code_digests: Sequence[str] = (),
        key_digests: Sequence[str] = (),
        save_digests: Callable[[list[str], list[str]], None] = lambda *_: None,
    ) -> None:
        self._link_code_digests = list(link_code_digests)
        self._key_digests = list(key_digests)
        self._save_digests = save_digests
        self._typed_code_digest = ""
        self._remaining_attempts = 0
        self._typed_code_deadline = 0.0

    def add_code(self, digest: str, is_typed: bool) -> None:
        """Accept the code with `digest`. A code that `is_typed` replaces the previous typed code."""
        if is_typed:
            self._typed_code_digest = digest
            self._remaining_attempts = _MAX_TYPED_CODE_ATTEMPTS
            self._typed_code_deadline = time.monotonic() + _TYPED_CODE_LIFETIME_SECONDS
        else:
            self._link_code_digests = [*self._link_code_digests, digest][-_MAX_SAVED_DIGESTS:]
            self._save_digests(self._link_code_digests, self._key_digests)

    def redeem_code(self, code: str) -> str | None:
        """Invalidate `code` and return a new key, or None if it is not valid. Case, spaces and hyphens are ignored."""
        digest = hash_secret(re.sub(r"[\s-]", "", code).upper())
        if digest in self._link_code_digests:
            self._link_code_digests.remove(digest)
        elif (
            digest == self._typed_code_digest
            and self._remaining_attempts > 0
            and time.monotonic() < self._typed_code_deadline
        ):
            self._remaining_attempts = 0
        else:
            self._remaining_attempts -= 1
            return None
        key = generate_secret()
        self._key_digests = [*self._key_digests, hash_secret(key)][-_MAX_SAVED_DIGESTS:]
        self._save_digests(self._link_code_digests, self._key_digests)
        return key

    def is_valid_key(self, key: str) -> bool:
        """Return whether `key` is one of the latest keys that `redeem_code` returned."""
        return hash_secret(key) in self._key_digests
