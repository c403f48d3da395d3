"""A WebSocket client that keeps the same state as the page."""

import json
from urllib.parse import urlencode

from websockets.sync.client import connect

TIMEOUT_SECONDS = 30


def build_socket_url(page_url, **query):
    """Return the WebSocket URL for `page_url`, with its token and `query`."""
    origin_suffix, _, token = page_url.removeprefix("http").partition("#")
    return f"ws{origin_suffix}ws?{token}&{urlencode(query)}"


class ClientState:
    """The state that results from a snapshot and its patches, and the other messages that were received."""

    def __init__(self):
        self.seq = self.session = self.logs = None
        self.cards_by_id, self.messages, self.signals, self.replies = {}, [], [], []

    @property
    def cards(self):
        """The cards, in display order."""
        return sorted(self.cards_by_id.values(), key=lambda card: card["place"])

    @property
    def statuses(self):
        """The display name and the status of each card."""
        return [(card["displayName"], card["status"]) for card in self.cards]

    @property
    def names(self):
        """The display name of each card."""
        return [card["displayName"] for card in self.cards]

    @property
    def message_states(self):
        """The delivery state of each message."""
        return [message["state"] for message in self.messages]

    def find_card(self, name):
        """Return the first card with the display name `name`, or an empty dict."""
        return next((card for card in self.cards if card["displayName"] == name), {})

    def apply_message(self, text):
        """Update the state with the server's JSON message `text`."""
        match message := json.loads(text):
            case {"type": "snapshot"}:
                self.seq, self.session = message["seq"], message["session"]
                self.cards_by_id = {card["instanceId"]: card for card in message["cards"]}
            case {"type": "patch"}:
                assert message["seq"] == self.seq + 1
                self.seq, self.session = message["seq"], message.get("session", self.session)
                for instance_id in message["remove"]:
                    del self.cards_by_id[instance_id]
                self.cards_by_id |= {card["instanceId"]: card for card in message["upsert"]}
            case {"type": "logs" | "messages" as message_type}:
                setattr(self, message_type, message[message_type])
            case {"type": "signal"}:
                self.signals.append(message["signal"])
            case _:
                self.replies.append(message)


class SocketClient(ClientState):
    """A blocking client. It reads from the socket only while it waits. `agent` is sent as the X-Agent-Id header."""

    def __init__(self, page_url, *, agent=None, **query):
        super().__init__()
        headers = {"X-Agent-Id": agent} if agent else {}
        self.socket = connect(
            build_socket_url(page_url, **query), additional_headers=headers, max_size=None, proxy=None
        )

    def __enter__(self):
        self.socket.__enter__()
        return self.wait_until(lambda: self.session)

    def __exit__(self, *_):
        self.socket.close_timeout = 0.1
        self.socket.close()

    def wait_until(self, condition):
        """Apply messages until `condition` is true, and return self. Fail if none arrives for `TIMEOUT_SECONDS`."""
        while not condition():
            try:
                self.apply_message(self.socket.recv(TIMEOUT_SECONDS))
            except TimeoutError:
                raise AssertionError(
                    f"timed out: cards {self.statuses}, messages {self.message_states}, session {self.session}"
                ) from None
        return self

    def wait_until_loaded(self):
        """Wait until the session's history has been read, and return self."""
        return self.wait_until(lambda: self.session["loading"] is None)

    def wait_until_shown(self, *statuses):
        """Wait until the cards are exactly `statuses`, as (display name, status) pairs, and return self."""
        return self.wait_until(lambda: self.statuses == list(statuses))

    def send_request(self, request_type, **fields):
        """Send a request, and return its reply."""
        self.socket.send(json.dumps({"type": request_type, **fields}))
        return self.wait_until(lambda: self.replies).replies.pop()
