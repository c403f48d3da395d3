"""One terminal and its sessions, and the comparison of their states after each action."""

import re
from itertools import count
from random import Random

from websockets.exceptions import WebSocketException

from tests.e2e.soak import oracle
from tests.e2e.soak.expected_state import Session, is_question
from tests.e2e.soak.model_driver import ModelDriver
from tests.e2e.soak.page_user import PageUser
from tests.support.environment import has_exited, wait_until
from tests.support.lab.probe import ProbeInstaller

DIALOG_PATTERN = r"(?:│ │ touch |needs information\.\s+)({})\b"


class DaySimulation:
    """Drives the real CLI, and tracks the expected state.

    `session` is the foreground session, and `action_log` lists what was done, for a failure's report.
    """

    def __init__(self, create_lab, seed, *, should_check_product):
        self.random = Random(seed)
        self.model = ModelDriver(seed)
        self.lab = create_lab(self.model)
        self.environment = self.lab.environment
        self.environment.callback(self.model.close)
        self.action_log = []
        self.sessions = []
        self.session = self.terminal = self.page_url = None
        self._probes = ProbeInstaller(self.environment)
        self._name_counter = count(1)
        self._should_check_product = should_check_product
        self.page_user = PageUser(self) if should_check_product and seed % 3 == 0 else None

    @property
    def open_sessions(self):
        """The sessions that Copilot has open."""
        return [session for session in self.sessions if session.probe]

    def generate_name(self, prefix):
        """Return a unique name, such as "run-7"."""
        return f"{prefix}-{next(self._name_counter)}"

    def log_action(self, text):
        """Append `text` to `action_log`."""
        self.action_log.append(f"    {text}")

    def get_log_path(self, session):
        """Return the path of the event log of `session`."""
        return self.environment.copilot_home / "session-state" / session.id / "events.jsonl"

    def start_copilot(self, session=None):
        """Open a terminal that resumes `session`, or starts a new one."""
        self.terminal = self.lab.open_terminal(*([f"--resume={session.id}"] if session else []))
        if self.page_user:
            self.page_user.unlock()
        self.page_url = self.terminal.get_page_url()
        self.join_session(session)

    def join_session(self, session=None):
        """Wait until Copilot has opened `session`, or a new one, and make it the foreground session."""
        if not session:
            probe = self._probes.wait_for_probe()
            self.sessions.append(session := Session(self.generate_name("main"), probe.session_id, probe))
        elif not session.probe:
            session.probe = self._probes.wait_for_probe()
            assert session.probe.session_id == session.id
            # Copilot sometimes mistakes the lock of a killed process for a live one.
            if session.probe.get_events("session.resume")[-1]["data"]["alreadyInUse"]:
                self.terminal.wait_until_shown("❯ 1. Resume anyway")
                self.terminal.press_until("Enter", lambda: "Resume anyway" not in self.terminal.screen)
        self.session = session
        self.log_action(f"{session.name} is in the foreground: {session.id}")

    def submit_text(self, text):
        """Submit a prompt or a slash command in the terminal."""
        self.log_action(f"type {text}")
        if text.startswith("/"):  # the screen may lag, and would queue a command until all runs have ended
            wait_until(
                lambda: "Working" not in self.terminal.screen.rstrip().splitlines()[-1], lambda: "for the turn's end"
            )
        self.terminal.submit_prompt(text)

    def send_prompt(self, *calls):
        """Prompt the main agent, whose reply makes the tool calls `calls`."""
        session, text = self.session, f"{self.generate_name('prompt')} [[{self.session.name}]]"
        session.add_prompt(text)
        self.model.set_next_step(session, {"calls": calls} if calls else {"say": "Hello."})
        if self.page_user and not session.is_busy:  # a typed prompt also moves a sync run to the background
            self.log_action(f"prompt on the page: {text}")
            self.page_user.send_request("prompt", text=text)
        else:
            self.submit_text(text)
        wait_until(lambda: not self.model.has_next_step(session), lambda: "for the prompt to reach the model")

    def verify_state(self):
        """Wait until Copilot is quiescent and all descriptions of each open session agree. Fail on timeout."""
        for session in self.open_sessions:
            self._wait_for_no_problems("Copilot is not idle", self._list_pending_work, session)
            self._wait_for_no_problems("Copilot differs from the script", self._compare_copilot, session)
            if self._should_check_product:
                self._wait_for_no_problems("the socket differs", self._compare_socket, session)
        if self._should_check_product and self.session.prompts:
            self.wait_for_log(self.session)
            self._wait_for_no_problems("`cards` on the log differs", self._compare_log, self.session)

    def wait_for_log(self, session):
        """Wait until Copilot has written all events of `session` to its log."""
        if session.prompts:
            self._wait_for_no_problems("Copilot's log is behind", self._list_missing_from_log, session)

    def get_visible_request(self):
        """Return the name of the request whose dialog the terminal shows."""
        permissions = [request for request in self.session.requests if not is_question(request)]
        requests = "|".join(permissions or self.session.requests)  # a permission covers a question
        return self.terminal.wait_until_shown(DIALOG_PATTERN.format(requests))[1]

    def is_live_permission_visible(self):
        """Return whether the visible dialog is a permission request that is not orphaned."""
        request = self.get_visible_request()
        return request not in self.session.orphaned_requests and not is_question(request)

    def answer_request(self, request, choice):
        """Answer the visible `request` with `choice`: "yes", "no" or "feedback"."""
        terminal = self.terminal
        if self.page_user and choice != "no":  # the page has no denial that ends the run
            self.page_user.answer_request(request, choice)
            wait_until(
                lambda: not re.search(DIALOG_PATTERN.format(request), terminal.screen),
                lambda: "for the dialog to close",
            )
            return
        if choice == "feedback":
            terminal.press_until("3", lambda: "❯ 3." in terminal.screen)
            terminal.type_text(feedback := self.generate_name("feedback"))
            terminal.wait_until_shown(feedback)
        key = "Escape" if choice == "no" else "Enter"
        terminal.press_until(key, lambda: not re.search(DIALOG_PATTERN.format(request), terminal.screen))

    def wait_for_foreground(self):
        """Wait until the terminal shows the foreground session's conversation."""
        self.terminal.wait_until_shown(re.escape(f"[[{self.session.name}]]"))

    def rewind(self):
        """Undo the last prompt with `/rewind`."""
        text = re.escape(self.session.prompts[-1].text)
        self.submit_text("/rewind")
        self.terminal.wait_until_shown(rf"❯ +\d+\. {text}")
        self.terminal.press_until("Enter", lambda: "❯ Conversation only" in self.terminal.screen)
        self.terminal.press_until("Enter", lambda: "❯ Conversation only" not in self.terminal.screen)
        self.session.rewind()
        # Copilot hands the prompt back as a draft.
        wait_until(lambda: re.match(text, self.terminal.draft or ""), lambda: "for the rewind")
        self.terminal.press_until("C-u", lambda: self.terminal.draft == "")

    def read_screen(self):
        """Return the terminal's text, or a notice if Copilot has exited."""
        return "Copilot has ended." if not self.terminal or has_exited(self.terminal.process) else self.terminal.screen

    def _wait_for_no_problems(self, heading, find_problems, session):
        problems = []

        def has_no_problems():
            problems[:] = find_problems(session)
            return not problems

        wait_until(has_no_problems, lambda: "\n  ".join([f"in {session.name}: {heading}", *problems]))

    def _list_pending_work(self, session):
        if any(run.id is None for run in session.runs):
            tasks = session.probe.call_rpc("tasks.list")["tasks"]
            ids = {re.search(r"run-\d+", task["description"])[0]: task["id"] for task in tasks}
            for run in session.runs:
                run.id = run.id or ids.get(run.name)
        yield from (f"{run.name} is not listed" for run in session.runs if not run.id)
        yield from (
            f"{run.name} has not called the model"
            for run in session.thinking_runs
            if not self.model.has_pending_call(run)
        )
        if session.probe.call_rpc("metadata.isProcessing")["processing"] != session.is_busy:
            yield f"the main agent is {'not' if session.is_busy else 'still'} busy"
        if session is self.session and not session.live_runs and not session.is_busy:
            # The end of the last run starts a turn of the main agent shortly afterwards.
            turns = session.probe.get_events("assistant.turn_start", "session.idle", "session.resume")
            if turns and turns[-1]["type"] == "assistant.turn_start":
                yield "the session is not idle"

    def _list_missing_from_log(self, session):
        # Copilot's lists can be ahead of its events, so the script says what must be there too.
        last_event, log = session.probe.get_last_stored_event(), self.get_log_path(session)
        content = log.read_bytes() if log.exists() else b""
        if last_event["id"].encode() not in content:
            yield last_event["type"]
        if content.count(b'{"type":"session.usage_record"') < sum(usage.calls for usage in session.usage.values()):
            yield "a model call"
        if content.count(b'{"type":"subagent.started"') < len(session.runs):
            yield "the start of a run"

    def _compare_copilot(self, session):
        reported, expected = oracle.describe_copilot(session), oracle.describe_script(session)
        missing = [f"{run.name} is not listed" for run in session.live_runs if f"{run.name} status" not in reported]
        return missing + oracle.list_differences(reported, script=expected)

    def _compare_socket(self, session):
        try:
            actual = oracle.describe_socket(self, session)
        except (OSError, WebSocketException) as error:  # the sidecar may be starting
            return [repr(error)]
        return oracle.list_differences(
            actual, script=oracle.describe_script(session), Copilot=oracle.describe_copilot(session)
        )

    def _compare_log(self, session):
        actual = oracle.describe_log(self, session)
        return oracle.list_differences(
            actual, script=oracle.describe_script(session), Copilot=oracle.describe_copilot(session)
        )
