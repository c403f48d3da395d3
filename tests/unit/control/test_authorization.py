"""Which connection may send which request type."""

import pytest

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.control.authorization import authorize_request
from avatar_bridge.hub.router import ROUTES

USER_ONLY_TYPES = {"answer", "interrupt", "stop", "forwardAnswer", "showCode", "unlock"}


@pytest.mark.parametrize(
    ("is_program", "is_unlocked", "expected_types"),
    [
        (False, True, set()),
        (False, False, {"answer", "interrupt"}),
        (True, False, USER_ONLY_TYPES),
        (True, True, USER_ONLY_TYPES),
    ],
)
def test_refused_request_types_depend_on_the_connection(is_program, is_unlocked, expected_types):
    refused_types = set()
    for request_type in [*ROUTES, "unlock"]:
        try:
            authorize_request(request_type, is_program=is_program, is_unlocked=is_unlocked)
        except BridgeError:
            refused_types.add(request_type)
    assert refused_types == expected_types
