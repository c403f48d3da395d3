"""Mutual authentication of a page and the server, on the socket that then carries the data.

Each proof is an HMAC, keyed with the page's secret, of a role, the server's instance id and both nonces. The page gets
the instance id before it opens the socket. A valid proof therefore shows that this server already held the port then,
so a process that accepted the socket during a restart cannot relay the handshake to the next server.
"""

import asyncio
import secrets

import msgspec
from websockets.asyncio.server import ServerConnection

from avatar_bridge.schema.handshake import Authenticate, Authenticated, Challenge
from avatar_bridge.schema.protocol import MAX_REQUEST_BYTES
from avatar_bridge.server.auth import TokenAuthenticator, generate_secret
from avatar_bridge.server.client import compute_proof

_TIMEOUT_SECONDS = 10


async def authenticate_page(connection: ServerConnection, authenticator: TokenAuthenticator, server_id: str) -> bool:
    """Run the handshake on `connection`, and return whether the page has the token or a ticket of `authenticator`.

    A ticket is redeemed. Raises ConnectionClosed, or TimeoutError if the page does not respond.
    """
    challenge = Challenge(type="challenge", nonce=generate_secret())
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        await connection.send(msgspec.json.encode(challenge), text=True)
        message = await connection.recv(decode=False)
    try:
        response = msgspec.json.decode(message, type=Authenticate)
    except ValueError, RecursionError:
        return False
    transcript = f"{server_id} {challenge['nonce']} {response['nonce']}"
    for secret in authenticator.list_secrets():
        if secrets.compare_digest(response["proof"].encode(), compute_proof(secret, "page", transcript).encode()):
            confirmation = Authenticated(
                type="authenticated",
                proof=compute_proof(secret, "server", transcript),
                maxRequestBytes=MAX_REQUEST_BYTES,
            )
            if token := authenticator.redeem_ticket(secret):
                confirmation["token"] = token
            await connection.send(msgspec.json.encode(confirmation), text=True)
            return True
    return False
