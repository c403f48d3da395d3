"""A message with a credential, through the sidecar."""

from avatar_bridge.common.directories import get_runtime_directory
from tests.support.builders import make_prompt, make_run
from tests.support.in_process_sidecar import run_sidecar, wait_until

TEXT = "Use ghp_" + "a1B2" * 9


async def test_a_run_gets_the_credential_and_the_page_gets_the_mask(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        terminal = await sidecar.open_terminal(*make_run("a", "aouda"))
        await terminal.page.send_request("send", to="Aouda", text=TEXT)
        assert (await terminal.acknowledge_command())["text"] == TEXT
        await wait_until(lambda: terminal.page.message_states == ["sent"])
        terminal.feed(make_prompt("a", TEXT))
        await wait_until(lambda: terminal.page.message_states == ["delivered"])
        assert [message["text"] for message in terminal.page.messages] == ["Use [redacted]"]
        assert not list(get_runtime_directory().glob("messages/*"))
