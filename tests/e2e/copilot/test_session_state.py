"""Session state that depends on details of Copilot's events, in the interactive CLI."""

import json
import sys

import pytest

from tests.support.environment import wait_until
from tests.support.lab import mcp_server
from tests.support.lab.probe import ProbeInstaller
from tests.support.lab.scenarios import VIEW
from tests.support.lab.scripts import AOUDA, NED
from tests.support.socket_client import SocketClient

pytestmark = pytest.mark.usefixtures("require_tmux")


class ProbedSession:
    """A terminal after its first prompt, with a client of the product and a probe of Copilot's own state."""

    def __init__(self, lab, *options):
        probes = ProbeInstaller(lab.environment)
        self.terminal = lab.open_terminal(*options)
        self.viewer = lab.environment.enter_context(SocketClient(self.terminal.get_page_url()))
        self.probe = probes.wait_for_probe()
        self.terminal.submit_prompt("Go. [[root]]")
        self.terminal.wait_until_shown("Under way")

    def wait_for_event(self, kind, **data):
        """Wait until Copilot has emitted a matching event, so that a later failure is the product's.

        Return the event.
        """

        def find_event():
            return next((event for event in self.probe.get_events(kind) if data.items() <= event["data"].items()), None)

        return wait_until(find_event, lambda: f"for {kind} in\n{self.terminal.screen}")


@pytest.mark.parametrize(
    ("tool", "kind", "expected_text"),
    [("elicit", "elicitation", "Which port?"), pytest.param("sample", "sampling", "mock", marks=pytest.mark.soak)],
)
def test_mcp_request_is_pending_on_its_callers_card(create_lab, environment, tool, kind, expected_text):
    lab = create_lab(
        {
            "root": [{"calls": [AOUDA]}, {"calls": [NED]}, {"say": "Under way."}],
            "ned": [{"gate": "ned", "calls": [(f"mock-{tool}", {})]}, {"gate": "never"}],
            "aouda": [{"gate": "never"}],
        }
    )
    server = {"type": "local", "command": sys.executable, "args": [mcp_server.__file__], "tools": ["*"]}
    (environment.copilot_home / "mcp-config.json").write_text(json.dumps({"mcpServers": {"mock": server}}))
    session = ProbedSession(lab, "--allow-tool=mock")
    lab.get_gate("ned").set()
    assert "agentId" not in session.wait_for_event(f"{kind}.requested")
    viewer = session.viewer.wait_until_shown(("Aouda", "working"), ("Ned Land", "waiting"))
    assert expected_text in viewer.find_card("Ned Land")["waitingFor"]
    assert viewer.session["waitingFor"] is None

    session.terminal.wait_until_shown("esc (to )?cancel")
    session.terminal.press_until("Escape", lambda: session.probe.get_events(f"{kind}.completed"))
    viewer.wait_until_shown(("Aouda", "working"), ("Ned Land", "working"))


def test_rename_changes_the_title(create_lab):
    session = ProbedSession(create_lab({"root": [{"say": "Under way."}]}))
    session.terminal.submit_prompt("/rename Deep dive")
    session.wait_for_event("session.title_changed", title="Deep dive")
    session.viewer.wait_until(lambda: session.viewer.session["title"] == "Deep dive")


@pytest.mark.soak
def test_selecting_an_agent_changes_the_main_agents_name(create_lab):
    session = ProbedSession(create_lab({"root": [{"say": "Under way."}]}))
    session.viewer.wait_until(lambda: session.viewer.session["agentName"] == "Squad")
    session.terminal.submit_prompt("/agent tester")
    assert "agentId" not in session.wait_for_event("subagent.selected", agentName="tester")
    session.viewer.wait_until(lambda: session.viewer.session["agentName"] == "tester")


@pytest.mark.soak
def test_run_stopped_by_the_credit_limit_is_interrupted(create_lab):
    lab = create_lab(
        {
            "root": [{"calls": [AOUDA]}, {"calls": [NED]}, {"say": "Under way."}],
            # Aouda approaches the limit, which Copilot reports with the same event type as reaching it.
            "aouda": [{"gate": "aouda", "calls": [VIEW], "credits": 26}, {"say": "Built."}],
            "ned": [{"gate": "ned", "calls": [VIEW], "credits": 40}, {"say": "Fixed."}],
        }
    )
    session = ProbedSession(lab, "--max-ai-credits=30")
    lab.get_gate("aouda").set()
    aouda_completed = session.wait_for_event("subagent.completed", agentDisplayName="gauge")
    assert session.wait_for_event("session.info", infoType="session_limits")["agentId"] == aouda_completed["agentId"]
    lab.get_gate("ned").set()
    assert "cancelled" not in session.wait_for_event("subagent.completed", agentDisplayName="ned-land")["data"]
    session.viewer.wait_until_shown(("Aouda", "done"), ("Ned Land", "interrupted"))
