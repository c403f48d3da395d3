"""Credentials stay out of all text that is made to be passed on, and stay in a run's record."""

import json

from tests.support.builders import (
    RANDOM_TEXT,
    encode_log,
    make_event,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import build_stage

TOKEN = f"ghp_{RANDOM_TEXT}"


def make_session_events(project):
    return [
        make_session_start(project),
        make_prompt(None, f"{'Deploy it. ' * 17}{TOKEN} is the key."),  # the title ends inside the token
        make_turn_start(),
        *make_run("a", "aouda", f"Aouda: Log in with {TOKEN}"),
        make_tool_started("a", "d", "squad_decide", summary=f"Keep {TOKEN}", body="In the vault."),
        make_tool_completed("a", "d"),
        make_run_completed("a"),
        *make_run("b", "ned-land"),
        make_event("subagent.failed", "b", toolCallId="b", error=f"401 for https://app:{RANDOM_TEXT}@host/"),
        *make_run("c", "scout"),
        make_tool_started("c", "t", "bash", command=f"API_KEY={RANDOM_TEXT} make deploy"),
        make_reply(None, f"{'x ' * 2000}`{TOKEN}`{' y' * 985}"),  # the middle is cut out inside the token
    ]


def test_commands_print_no_credential(environment):
    log_path = environment.write_log(encode_log(make_session_events(environment.project)))
    for command in (["report"], ["cards", log_path, "--json"], ["history", "Aouda", "--csv"], ["history", "Aouda"]):
        output = environment.run_command(*command).stdout
        assert "redacted" in output
        assert RANDOM_TEXT[:6] not in output and RANDOM_TEXT[-6:] not in output, command
    assert RANDOM_TEXT[:6].encode() not in environment.store_path.read_bytes()


def test_record_of_a_run_stays_verbatim(environment):
    served = environment.start_server(
        "watch", environment.write_log(encode_log(make_session_events(environment.project)))
    )
    viewer = served.connect_client().wait_until_loaded()
    assert TOKEN in json.dumps(viewer.send_request("transcript", instanceId="")["transcript"]["messages"])
    assert RANDOM_TEXT in json.dumps(viewer.send_request("call", instanceId="instance-c", number=1))


def test_secret_argument_of_an_mcp_call_is_no_label():
    [card] = build_stage(
        *make_run("a"), make_tool_started("a", "t", "charts-plot", api_key="k-81c2f0d9a7", port="Brest")
    ).cards()
    assert card["activityLabel"] == "Brest"
