"""Only a code from a terminal unlocks a connection."""

from hashlib import sha256
from urllib.request import urlopen

from tests.support.builders import encode_recent_events, make_event, make_run
from tests.support.fake_extension import FakeExtension


def show_code(extension, code, *, typed):
    event = make_event("bridge.code", digest=sha256(code.encode()).hexdigest(), typed=typed)
    extension.feed(encode_recent_events(event, *make_run(code, code)))
    extension.viewer.wait_until(lambda: f"instance-{code}" in extension.viewer.cards_by_id)


def test_typed_code_is_valid_once_and_for_five_attempts(environment):
    extension = FakeExtension(environment, b"")
    show_code(extension, "ABCD2345", typed=True)
    assert all("error" in extension.viewer.send_request("unlock", code="WRONG") for _ in range(5))
    assert "error" in extension.viewer.send_request("unlock", code="ABCD2345")
    show_code(extension, "EFGH6789", typed=True)
    key = extension.viewer.send_request("unlock", code="efgh-6789")["key"]
    assert "error" in extension.viewer.send_request("unlock", code="EFGH6789")
    assert "error" in extension.viewer.send_request("unlock")
    assert "error" not in environment.connect_client(extension.url).send_request("unlock", key=key)
    assert key not in (environment.data_directory / "run/sidecar.json").read_text()


def test_link_code_survives_restart_and_stays_invalid_after_use(environment):
    show_code(first := FakeExtension(environment, b""), "LONGCODE", typed=False)
    first.kill_sidecar()
    second = FakeExtension(environment, b"")
    assert "key" in second.viewer.send_request("unlock", code="LONGCODE")
    second.kill_sidecar()
    assert "error" in FakeExtension(environment, b"").viewer.send_request("unlock", code="LONGCODE")


def test_a_program_is_never_unlocked(environment):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda")))
    show_code(extension, "LONGCODE", typed=False)
    program = environment.connect_client(extension.url, agent=environment.get_member_uuids()["Ralph"])
    assert "only the user" in program.send_request("unlock", code="LONGCODE")["error"]
    assert "only the user" in program.send_request("interrupt")["error"]


def test_the_page_cannot_be_framed(environment):
    with urlopen(environment.start_server("serve").url) as response:
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
