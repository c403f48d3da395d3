"""The messages by which a page and the server authenticate each other on a socket. The page sends no secret."""

from typing import Literal, NotRequired, TypedDict


class Challenge(TypedDict):
    """The server's first message on `/ws?handshake=1`."""

    type: Literal["challenge"]
    nonce: str


class Authenticate(TypedDict):
    """The page's first message. `proof` shows that it has the token or a ticket."""

    type: Literal["authenticate"]
    nonce: str
    proof: str


class Authenticated(TypedDict):
    """`proof` shows that the server has the same secret. `token` is present if that secret was a ticket."""

    type: Literal["authenticated"]
    proof: str
    maxRequestBytes: int
    token: NotRequired[str]


HandshakeMessage = Challenge | Authenticate | Authenticated
