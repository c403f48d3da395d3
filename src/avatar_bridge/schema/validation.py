"""Validating a client's requests against the types in `protocol.py`."""

import json
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.schema.protocol import MAX_REQUEST_BYTES, Reply, Request

_MAX_ERROR_LENGTH = 300
_REQUEST_ADAPTER: TypeAdapter[Request] = TypeAdapter(
    Annotated[Request, Field(discriminator="type")], config=ConfigDict(allow_inf_nan=False)
)


def encode_error_reply(message: bytes, error: BridgeError) -> str:
    """Return the reply to a `message` that `parse_request` rejected, with its `id` if it has a valid one."""
    # The json module also handles lone surrogates and NaN, for which Pydantic rejects the whole message.
    try:
        request_id = json.loads(message.decode(errors="replace"), strict=False)["id"]
    except ValueError, RecursionError, TypeError, KeyError:
        request_id = None
    return json.dumps(Reply(type="reply", id=request_id if type(request_id) in (int, str) else None, error=str(error)))


def parse_request(message: bytes) -> Request:
    """Return the request in the JSON `message`. Raises BridgeError if it is too large or invalid."""
    if len(message) > MAX_REQUEST_BYTES:
        raise BridgeError(f"a request may be {MAX_REQUEST_BYTES >> 10} KiB at most")
    try:
        return _REQUEST_ADAPTER.validate_json(message)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        raise BridgeError(f"bad request: {field_path} {first_error['msg']}"[:_MAX_ERROR_LENGTH]) from None
