"""Record the demo from the real Copilot CLI: `make demo-recording`. The events are real; the model is scripted."""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

from avatar_bridge.copilot.events import COPILOT_EVENT_TYPES
from avatar_bridge.demo import RECORDINGS
from tests.support.environment import IsolatedEnvironment
from tests.support.event_types import get_event_tag, list_leaf_fields
from tests.support.lab.copilot import Lab
from tests.support.lab.scenarios import BOOLEAN_FORM, make_bash_call, make_task_call, make_wait_call

RECORDER_EXTENSION = """
import { appendFileSync } from "node:fs";
import { joinSession } from "@github/copilot-sdk/extension";
const session = await joinSession({});
await session.log("recording", { ephemeral: true });
(async () => {
    for (let cursor; ; ) {
        const page = await session.rpc.eventLog.read({ cursor, waitMs: 20000, max: 1000 });
        for (const event of page.events) appendFileSync(process.env.LIVE_EVENTS, JSON.stringify(event) + "\\n");
        cursor = page.cursor;
    }
})();
"""
FILES = {
    "src/ballast.py": "TANKS = 2\n",
    "src/logbook.py": "FORMAT = 1\n",
    "web/bridge.css": "body { color: navy }\n",
    "docs/dive-plan.md": "# Dive plan\n",
    "build/old.txt": "",
    "tests/dive.py": "import sys, time\ntime.sleep(5)\nsys.exit('--deep' in sys.argv)\n",
    "tests/echoes.py": "import sys\nsys.exit('WHALES = 0' in open('src/sonar.py').read() and 'Rocks, or whales?')\n",
    "tools/migrate.py": "import time\ntime.sleep(7)\n",
    "tools/bundle.py": "import time\ntime.sleep(6)\n",
    "tools/charts.py": "import time\ntime.sleep(4)\n",
}


def make_view_call(path):
    return "view", {"path": f"$CWD/{path}"}


def make_edit_call(path, old, new):
    return "edit", {"path": f"$CWD/{path}", "old_str": old, "new_str": new}


def make_create_call(path, text):
    return "create", {"path": f"$CWD/{path}", "file_text": text}


def make_member_call(actor, name, role, task, instructions, **extra):
    """Return a call that spawns the member `name` as Squad does."""
    return make_task_call(
        actor, name.lower().replace(" ", "-"), f"{name}: {task}", f"You are {name}, the {role}. {instructions}", **extra
    )


def make_step(delay, *calls, **extra):
    """Return a script step that makes `calls` after `delay` seconds."""
    return {"delay": delay, "calls": list(calls), **extra}


GAUGE = {
    "root": [
        make_step(
            0.5,
            make_member_call("nemo", "Captain Nemo", "Lead", "Plan the dive to 4,000 m", "Weigh the hull's limits."),
            make_member_call("ned", "Ned Land", "Backend Dev", "Fix the pressure formula", "It assumes fresh water."),
            make_member_call("aouda", "Aouda", "Frontend Dev", "Build the new depth gauge", "Show metres and bar."),
            make_member_call("fogg", "Phileas Fogg", "Tester", "Reproduce the wrong reading", "Use the deep profile."),
            say="Nemo plans the dive, Ned takes the formula, Aouda the gauge, and Fogg reproduces the fault.",
        ),
        make_step(
            5,
            make_member_call(
                "twin", "Ned Land", "Backend Dev", "Migrate the logbook", "Old entries need the new unit."
            ),
            say="The logbook holds depths too, so Ned takes that on the side.",
        ),
        make_step(1, make_wait_call(3)),
        make_step(
            9,
            make_member_call("retry", "Phileas Fogg", "Tester", "Run the dive tests again", "The formula has changed."),
            say="Fogg's model call failed. I am starting him again.",
        ),
        make_step(1, make_wait_call(0), make_wait_call(1), make_wait_call(2), make_wait_call(4), make_wait_call(5)),
        make_step(1, ("ask_user", {"message": "All checks pass. Dive now?", "requestedSchema": BOOLEAN_FORM})),
        make_step(
            1,
            make_member_call("scribe", "Scribe", "Session Logger", "Log the decisions", "Keep it short.", mode="sync"),
        ),
        make_step(
            1, say="The formula uses sea water, the new gauge is on the bridge, and the tests pass. Ready to dive."
        ),
    ],
    "nemo": [
        make_step(1, make_view_call("docs/dive-plan.md")),
        make_step(
            1,
            make_task_call(
                "scout", "hull-survey", "Find the hull's limits", "Search.", agent_type="explore", mode="sync"
            ),
        ),
        make_step(36, make_edit_call("docs/dive-plan.md", "# Dive plan", "# Dive plan\n\nStop every 500 m.")),
        make_step(
            2,
            make_create_call(
                ".squad/decisions/inbox/nemo-stages.md", "# Descend in stages\n\nWe check the hull every 500 m.\n"
            ),
        ),
        make_step(1, say="We descend in stages of 500 m. The plan is in docs/dive-plan.md."),
    ],
    "scout": [
        make_step(1, ("grep", {"pattern": "TANKS"})),
        make_step(1, make_view_call("src/ballast.py")),
        make_step(1.5, say="There are two tanks, rated to 5,000 m."),
    ],
    "ned": [
        make_step(1.5, make_view_call("src/depth.py"), ("grep", {"pattern": "pressure"})),
        make_step(3, make_edit_call("src/depth.py", "/ 10", "/ 10.06")),
        make_step(1.5, make_bash_call("python3 tests/dive.py --shallow")),
        make_step(5, make_bash_call("rm -r build")),
        make_step(1, make_edit_call("src/ballast.py", "TANKS = 2", "TANKS = 2\nSEA_WATER = 1025")),
        make_step(1, make_bash_call("python3 tests/dive.py --all")),
        make_step(2, say="The formula now uses the density of sea water."),
    ],
    "twin": [
        make_step(1, make_view_call("src/logbook.py")),
        make_step(2, make_edit_call("src/logbook.py", "FORMAT = 1", "FORMAT = 2")),
        make_step(1, make_bash_call("python3 tools/migrate.py --to 2")),
        make_step(1, make_bash_call("python3 tools/migrate.py --verify")),
        make_step(1, make_bash_call("git commit -m 'Move the logbook to format 2' src/logbook.py")),
        make_step(1, say="The logbook is migrated:\n\n- `FORMAT` is now **2**.\n- All old entries were checked."),
    ],
    "aouda": [
        make_step(1, ("glob", {"pattern": "web/*"})),
        make_step(2, make_create_call("web/gauge.html", "<meter></meter>\n")),
        make_step(1, make_bash_call("python3 tools/charts.py")),
        make_step(3, make_edit_call("web/bridge.css", "navy", "teal")),
        make_step(4, make_edit_call("src/depth.py", "def ", "# Also read by the gauge.\ndef ")),
        make_step(1, make_bash_call("python3 tools/bundle.py --minify")),
        make_step(3, make_view_call("web/gauge.html")),
        make_step(3, make_edit_call("web/gauge.html", "<meter>", '<meter max="4000">')),
        make_step(3, say="The gauge shows metres and bar."),
    ],
    "fogg": [
        make_step(1, make_view_call("tests/dive.py")),
        make_step(1, make_bash_call("python3 tests/dive.py --deep")),
        make_step(4, fail=400, say="The model refused the request"),
    ],
    "retry": [
        make_step(1, make_view_call("src/depth.py")),
        make_step(1, make_bash_call("python3 tests/dive.py --all")),
        make_step(2, make_create_call("tests/salt_water.py", "DENSITY = 1025\n")),
        make_step(1, make_bash_call("python3 tests/dive.py --salt")),
        make_step(2, say="Every dive test passes."),
    ],
    "scribe": [make_step(1.5, make_create_call(".squad/decisions.md", "Sea water.\n")), make_step(1.5, say="Logged.")],
}


SONAR = {
    "root": [
        make_step(
            0.5,
            make_member_call("echo", "Ned Land", "Backend Dev", "Filter the sonar's echoes", "Whales are not rocks."),
            make_member_call("screen", "Aouda", "Frontend Dev", "Draw the sonar screen", "Sweep once a second."),
            say="Ned filters the echoes while Aouda draws the screen.",
        ),
        make_step(1, make_wait_call(0), make_wait_call(1)),
        make_step(1, ("ask_user", {"message": "Ping every second, or every five?", "requestedSchema": BOOLEAN_FORM})),
        make_step(1, say="The sonar tells whales from rocks, and has a screen."),
    ],
    "echo": [
        make_step(2, make_view_call("src/ballast.py")),
        make_step(2, make_create_call("src/sonar.py", "WHALES = 0\n")),
        *(make_step(0.5, make_bash_call("python3 tests/echoes.py")) for _ in range(5)),
        make_step(9, make_edit_call("src/sonar.py", "WHALES = 0", "WHALES = 1")),
        make_step(1, make_bash_call("python3 tests/echoes.py")),
        make_step(3, say="Whales are filtered out."),
    ],
    "screen": [
        make_step(3, make_create_call("web/sonar.html", "<canvas></canvas>\n")),
        make_step(2, make_bash_call("python3 tools/bundle.py")),
        make_step(8, say="The screen sweeps once a second."),
    ],
}
LOGBOOK = {
    "root": [
        make_step(
            0.5,
            make_member_call(
                "entries", "Scribe", "Session Logger", "Sum up last week's dives", "Be brief.", mode="sync"
            ),
        ),
        make_step(1, say="Last week's four dives are summed up in docs/week.md."),
    ],
    "entries": [
        make_step(2, make_view_call("src/logbook.py")),
        make_step(4, make_create_call("docs/week.md", "Four dives.\n")),
        make_step(2, say="Written."),
    ],
}
# Directory name, branch, script, prompt and checkpoints. A checkpoint maps a text on the screen to the seconds after
# which the user presses Enter, or to 0 for no key.
SESSIONS = [
    (
        "nautilus",
        "main",
        GAUGE,
        "The depth gauge reads wrong. Get us ready to dive.",
        {"Do you want to": 9, "Dive now": 4, "Ready to dive": 0},
    ),
    ("nautilus-sonar", "sonar", SONAR, "Add a sonar that ignores whales.", {"Ping every": 25, "has a screen": 0}),
    ("logbook", "main", LOGBOOK, "Sum up last week.", {"are summed up": 0}),
]
EVENT_CLASSES = {get_event_tag(event_class): event_class for event_class in COPILOT_EVENT_TYPES}


def strip_unused_fields(event):
    """Return `event` with only the fields that the product decodes."""
    paths = [path.split(".*")[0].split(".") for path, _ in list_leaf_fields(EVENT_CLASSES[event["type"]])]

    def select_paths(value, paths):
        if [] in paths or not isinstance(value, dict):
            return value
        child_paths = {key: [path[1:] for path in paths if path[0] == key] for key in value}
        return {key: select_paths(value[key], rest) for key, rest in child_paths.items() if rest}

    return {"type": event["type"], "data": {}} | select_paths(event, paths)


def record_session(recording, directory_name, branch, script, prompt, checkpoints):
    """Run `script` in the real CLI, and write its events to the file `recording`."""
    for steps in script.values():
        for index, step in enumerate(steps):
            step["tokens"] = 7000 + 1300 * index + 11 * len(json.dumps(steps))
            step["credits"] = round(step["tokens"] / 9000, 2)
    with tempfile.TemporaryDirectory() as home, IsolatedEnvironment(Path(home)) as environment:
        environment.project = environment.project.rename(environment.home / directory_name)
        for name, text in FILES.items():
            (environment.project / name).parent.mkdir(exist_ok=True)
            (environment.project / name).write_text(text)
        (environment.project / ".squad/decisions/inbox").mkdir(parents=True)
        (environment.home / ".gitconfig").write_text("[user]\nname = Squad\nemail = squad@example.com\n")
        lab = Lab(environment, script)
        for command in (["checkout", "-qB", branch], ["add", "."], ["commit", "-qm", "Begin"]):
            subprocess.run(["git", *command], cwd=environment.project, env=lab.env, check=True)
        (recorder_directory := environment.copilot_home / "extensions/recorder").mkdir(parents=True)
        (recorder_directory / "extension.mjs").write_text(RECORDER_EXTENSION)
        lab.env["LIVE_EVENTS"] = str(events_path := environment.home / "live.jsonl")
        terminal = lab.open_terminal("--allow-tool=write", "--allow-tool=shell(python3:*)", "--allow-tool=shell(git:*)")
        terminal.wait_until_shown("recording")
        terminal.submit_prompt(f"{prompt} [[root]]")
        for text, delay_seconds in checkpoints.items():
            terminal.wait_until_shown(text)
            time.sleep(delay_seconds or 1)  # simulates the user's reaction time
            if delay_seconds:
                terminal.press_key("Enter")
        events = [
            event for event in map(json.loads, events_path.read_bytes().splitlines()) if event["type"] in EVENT_CLASSES
        ]
    lines = (json.dumps(strip_unused_fields(event), ensure_ascii=False, separators=(",", ":")) for event in events)
    text = "".join(f"{line}\n" for line in lines).replace(str(environment.home), "/home/dev")
    text = text.replace(str(environment.home).lstrip("/"), "home/dev")  # as a diff's header has it
    recording.write_text(re.sub(r"(?:\\+n| )\[\[\w+\]\]", "", text), encoding="utf-8")


if __name__ == "__main__":
    for recording, session in zip(RECORDINGS, SESSIONS, strict=True):
        record_session(recording, *session)
