"""Tool calls for model scripts, and the scripts from which the recordings were made. The main agent is `root`."""

from typing import Any

from tests.support.lab.model import Script

Call = tuple[str, dict[str, Any]]


def make_task_call(actor: str, name: str, description: str, prompt: str = "", **extra: str) -> Call:
    """Return a call that spawns a run, which follows the steps of `actor`."""
    arguments = {"name": name, "description": description, "prompt": f"{prompt}\n[[{actor}]]"}
    return "task", arguments | {"agent_type": "general-purpose", "mode": "background"} | extra


def make_bash_call(command: str) -> Call:
    """Return a call that runs `command`."""
    return "bash", {"command": command, "description": "Run a command"}


def make_wait_call(agent_index: int) -> Call:
    """Return a call that waits for the conversation's background run number `agent_index`."""
    return "read_agent", {"agent_id": f"$AGENT{agent_index}", "wait": True, "timeout": 60}


VIEW: Call = "view", {"path": "$CWD/src/depth.py"}
GREP: Call = "grep", {"pattern": "pressure"}
EDIT: Call = "edit", {"path": "$CWD/src/depth.py", "old_str": "/ 10", "new_str": "/ 10.06"}
BOOLEAN_FORM = {"type": "object", "properties": {"dive": {"type": "boolean", "title": "Dive"}}}
READER_STEPS = [{"calls": [VIEW], "delay": 0.3}, {"calls": [make_bash_call("sleep 1")]}, {"say": "Finished."}]

SCENARIOS: dict[str, Script] = {
    # A typical Squad turn: three members in parallel, then Scribe.
    "fanout": {
        "root": [
            {
                "say": "Three members will take this.",
                "calls": [
                    make_task_call(
                        "ned",
                        "ned-land",
                        "🔧 Ned Land: Fix the pressure formula",
                        "You are Ned Land, the Backend Dev on this project.",
                    ),
                    make_task_call(
                        "aouda",
                        "aouda",
                        "⚛️ Aouda: Build the depth gauge",
                        "You are Aouda, the Frontend Dev on this project.",
                    ),
                    make_task_call(
                        "fogg",
                        "phileas-fogg",
                        "🧪 Phileas Fogg: Run validation",
                        "You are Phileas Fogg, the Tester on this project.",
                    ),
                ],
            },
            {"calls": [make_wait_call(0), make_wait_call(1), make_wait_call(2)]},
            {"calls": [make_task_call("scribe", "scribe", "📋 Scribe: Log the session", mode="sync")]},
            {"say": "The formula is fixed, the gauge is built and the checks **pass**."},
        ],
        "ned": [
            {"think": "Sea water is denser than fresh water.", "calls": [VIEW, GREP], "word_delay": 0.05},
            {"calls": [EDIT], "delay": 0.6},
            {"say": "The formula now uses sea water.", "word_delay": 0.05},
        ],
        "aouda": [
            {"calls": [("glob", {"pattern": "**/*.py"})], "delay": 0.3},
            {"calls": [("create", {"path": "$CWD/src/gauge.html", "file_text": "<meter>"})], "delay": 1},
            {"say": "The gauge is in place.", "word_delay": 0.05},
        ],
        "fogg": [{"calls": [make_bash_call("sleep 2; python3 src/depth.py")]}, {"say": "All checks pass."}],
        "scribe": [{"calls": [("create", {"path": "$CWD/.squad/log.md", "file_text": "ok"})]}],
    },
    # Each spawn names its member in a different way; the last two name no member.
    "hints": {
        "root": [
            {
                "calls": [
                    make_task_call("read", "tester", "Run validation"),
                    make_task_call("read", "fix-login", "🔧 Ned Land: Fix login"),
                    make_task_call("read", "aouda-gauge-2", "Polish the gauge"),
                    make_task_call(
                        "read", "design-check", "Check the design", "You are Captain Nemo, the Lead on this project."
                    ),
                    make_task_call("read", "run-tests", "Run the tests", agent_type="tester"),
                    make_task_call("read", "find-callers", "Find callers", agent_type="explore"),
                    make_task_call("read", "second-look", "Review Ned Land's change", agent_type="code-review"),
                ]
            },
            {"calls": [make_wait_call(index) for index in range(7)]},
        ],
        "read": READER_STEPS,
    },
    # Two concurrent runs of one member, then a third after both are done.
    "twins": {
        "root": [
            {
                "calls": [
                    make_task_call("read", "ned-land", "🔧 Ned Land: Fix the API"),
                    make_task_call("slow", "ned-land", "🔧 Ned Land: Fix the store"),
                ]
            },
            {"calls": [make_wait_call(0), make_wait_call(1)]},
            {"calls": [make_task_call("read", "ned-land", "🔧 Ned Land: Tidy up", mode="sync")]},
        ],
        "read": READER_STEPS,
        "slow": [{"calls": [make_bash_call("sleep 3")]}, {"say": "Finished."}],
    },
    # A finished background run is reactivated while a newer run of the same member works.
    "followup": {
        "root": [
            {"calls": [make_task_call("twice", "aouda", "⚛️ Aouda: Build the gauge")]},
            {"calls": [make_wait_call(0)]},
            {"calls": [make_task_call("read", "aouda", "⚛️ Aouda: Style the gauge")]},
            {"calls": [("write_agent", {"agent_id": "$AGENT0", "message": "Add a label."})]},
            {"calls": [make_wait_call(0), make_wait_call(1)]},
        ],
        "twice": [{"calls": [VIEW]}, {"say": "Built."}, {"calls": [make_bash_call("sleep 1")]}, {"say": "Labelled."}],
        "read": READER_STEPS,
    },
    "nested": {
        "root": [{"calls": [make_task_call("nemo", "captain-nemo", "🏗️ Captain Nemo: Plan the dive", mode="sync")]}],
        "nemo": [
            {
                "calls": [
                    make_task_call("read", "phileas-fogg", "🧪 Phileas Fogg: Check the plan", mode="sync"),
                    make_task_call("read", "scout", "Find the tests", agent_type="explore", mode="sync"),
                ]
            },
            {"say": "Planned."},
        ],
        "read": READER_STEPS,
    },
    # A model error, a failing tool, and a spawn that never starts.
    "failure": {
        "root": [
            {
                "calls": [
                    make_task_call("broken", "ned-land", "🔧 Ned Land: Migrate the store", mode="sync"),
                    make_task_call("clumsy", "aouda", "⚛️ Aouda: Open the mock-up", mode="sync"),
                    make_task_call("read", "phileas-fogg", "🧪 Phileas Fogg: Test", agent_type="no-such-type"),
                ]
            },
            {"calls": [make_task_call("read", "scout", "Find the tests", agent_type="explore", mode="sync")]},
        ],
        "broken": [{"calls": [VIEW]}, {"fail": 400}],
        "clumsy": [{"calls": [("view", {"path": "$CWD/missing.png"})]}, {"say": "It is missing."}],
        "read": READER_STEPS,
    },
    # For interactive runs: one member needs approval while another works for a long time.
    "approval": {
        "root": [
            {
                "calls": [
                    make_task_call("asks", "ned-land", "🔧 Ned Land: Clean the build"),
                    make_task_call("long", "aouda", "⚛️ Aouda: Think it over"),
                ]
            },
            {"calls": [make_wait_call(0)]},
            {"calls": [("ask_user", {"message": "Dive now?", "requestedSchema": BOOLEAN_FORM})]},
            {"calls": [make_wait_call(1)]},
        ],
        "asks": [{"calls": [make_bash_call("touch built.txt && rm built.txt")]}, {"say": "Clean."}],
        "long": [{"calls": [VIEW]}, {"say": "Thought.", "delay": 120}],
    },
    # Load: twelve streaming agents, fifteen tool calls each.
    "fleet": {
        "root": [
            {"calls": [make_task_call("busy", f"worker-{index}", f"Survey area {index}") for index in range(12)]},
            {"calls": [make_wait_call(index) for index in range(12)]},
        ],
        "busy": [{"say": "Reading the next file now. " * 20, "calls": [VIEW, GREP, VIEW]}] * 5,
    },
}
