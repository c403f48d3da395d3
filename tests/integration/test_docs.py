"""The examples in the docs run, the published schema is current, and links resolve."""

import json
import re
import shlex
import subprocess
import sys

import jsonschema
import pytest

from avatar_bridge.schema.protocol import build_json_schema
from tests.support.builders import encode_recent_events, make_run, make_tool_started
from tests.support.environment import REPOSITORY, read_recording

DOCS = REPOSITORY / "docs"
SCHEMA = json.loads((DOCS / "protocol.schema.json").read_bytes())


def read_example(page, language):
    """Return the first code block in `language` of the docs file `page`."""
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_command_examples_run(environment):
    outputs = [
        environment.run_command(*shlex.split(line)[1:]).stdout
        for line in read_example("commands.md", "sh").splitlines()
    ]
    assert "Message 1 is withdrawn.\n" in outputs


def test_python_api_example_runs(environment):
    (environment.project / "events.jsonl").write_bytes(read_recording("1.0.102/fanout.log"))
    output = subprocess.check_output(
        [sys.executable, "-c", read_example("python-api.md", "python")], cwd=environment.project
    )
    assert b"Ned Land done Fix the pressure formula" in output


def test_protocol_client_example_runs(environment):
    server = environment.start_server("serve")
    server.feed(encode_recent_events(*make_run("a", "aouda"), make_tool_started("a", "t", "bash", command="make")))
    command = [sys.executable, "-c", read_example("protocol.md", "python")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        print(server.url, file=client.stdin, flush=True)
        first_line = client.stdout.readline()
        server.shut_down()
        assert (first_line, client.wait()) == ("Aouda working make\n", 0)


def test_published_schema_is_current():
    assert build_json_schema() == SCHEMA, "run `make schema`"


def test_real_messages_satisfy_the_schema(environment):
    server, messages = environment.start_server("serve"), []
    viewer = server.connect_client(cards="instance")
    apply_message = viewer.apply_message

    def record_message(text):
        messages.append(json.loads(text))
        apply_message(text)

    viewer.apply_message = record_message
    server.feed(read_recording("1.0.102/failure.log"))
    viewer.wait_until(lambda: viewer.session["state"] == "ended")
    viewer.send_request("details", instanceId=viewer.cards[0]["instanceId"])
    viewer.send_request("timeline")
    viewer.send_request("send", to="Aouda", text="Hello")
    viewer.wait_until(lambda: viewer.messages)
    messages.append(environment.run_json("cards", environment.write_log(read_recording("1.0.20/nested.log"))))
    for message in messages:
        jsonschema.validate(message, SCHEMA)
    assert {message["type"] for message in messages} == {"snapshot", "patch", "reply", "messages"}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(messages[-1] | {"cards": [{}]}, SCHEMA)


def test_relative_links_resolve():
    for page in (REPOSITORY / "README.md", *DOCS.glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            content = (page.parent / target).read_bytes().decode(errors="replace").lower()
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in content, (page, target)


@pytest.mark.parametrize("page", ["architecture.md", "developing.md"])
def test_source_paths_exist(page):
    paths = re.findall(r"`([\w-]+/[\w./-]+)`", (DOCS / page).read_text(encoding="utf-8"))
    roots = REPOSITORY, REPOSITORY / "src/avatar_bridge"
    assert len(paths) > 10
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
