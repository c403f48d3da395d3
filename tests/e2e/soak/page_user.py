"""A simulated user who answers, prompts and stops through the page's socket instead of the terminal."""

from contextlib import contextmanager

from tests.e2e.soak.expected_state import is_question
from tests.support.environment import wait_until
from tests.support.socket_client import SocketClient


class PageUser:
    """Sends the page's requests to the foreground session of `day`."""

    def __init__(self, day):
        self._day = day
        self._key = None
        self._has_granted = False
        day.environment.run_command("install", "--approvals")

    def unlock(self):
        """Grant the approvals extension its permissions, and unlock with the code of a newly started Copilot."""
        terminal = self._day.terminal
        if not self._has_granted:
            terminal.wait_until_shown("elevated permissions")
            terminal.press_until("2", lambda: "elevated permissions" not in terminal.screen)  # always in this repo
            self._has_granted = True
        url = terminal.get_unlock_url()
        with SocketClient(url) as viewer:
            self._key = wait_until(lambda: viewer.send_request("unlock", code=url.rpartition("=")[2]).get("key"))

    def answer_request(self, request, choice):
        """Answer the request named `request`. A permission is allowed if `choice` is "yes", and else denied."""
        with self._connect_unlocked() as viewer:
            viewer.wait_until(lambda: _find_request_ids(viewer, request))
            [request_id] = _find_request_ids(viewer, request)
            wait_until(
                lambda: viewer.send_request("look", requestId=request_id)["dialog"]["choices"],
                lambda: "for the approvals",
            )
            permission_choice = "allow" if choice == "yes" else "deny"
            page_choice = "accept" if is_question(request) else permission_choice
            _assert_success(viewer.send_request("answer", requestId=request_id, choice=page_choice))

    def send_request(self, request_type, **fields):
        """Send a request from an unlocked client, and assert that it succeeds."""
        with self._connect_unlocked() as viewer:
            _assert_success(viewer.send_request(request_type, **fields))

    @contextmanager
    def _connect_unlocked(self):
        day = self._day
        wait_until(
            lambda: any(
                log["logId"] == day.session.id and log["terminal"] for log in day.environment.run_json("status")["logs"]
            )
        )
        with SocketClient(day.page_url, log=day.session.id) as viewer:
            viewer.wait_until(lambda: viewer.session["canAct"]).wait_until_loaded()
            _assert_success(viewer.send_request("unlock", key=self._key))
            yield viewer


def _find_request_ids(viewer, request):
    return [need["requestId"] for need in viewer.session["needs"] if (need["text"] or "").endswith(request)]


def _assert_success(reply):
    assert "error" not in reply, reply
