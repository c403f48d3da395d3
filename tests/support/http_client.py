"""HTTP requests to a server that a test has started."""

import http.client

from avatar_bridge.server.client import HOST


def send_get_request(port, path, **headers):
    """Return the status and the body of the response to a request for `path` on the loopback `port`."""
    connection = http.client.HTTPConnection(HOST, port)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
