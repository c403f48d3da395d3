"""Compare the events that the product decodes, and the RPC calls that it makes, with the pinned CLI's schemas."""

import json
import re
import subprocess

import pytest

from avatar_bridge.copilot.events import COPILOT_EVENT_TYPES, SUBSCRIBED_TAGS
from avatar_bridge.copilot.requests import build_dialog
from avatar_bridge.extension.installer import RELAY_PATH
from tests.support.environment import REPOSITORY
from tests.support.event_types import get_event_tag, list_leaf_fields

JSON_TYPES = {
    "DateTimeType": {"string"},
    "StrType": {"string"},
    "BoolType": {"boolean"},
    "IntType": {"integer", "number"},
    "FloatType": {"number", "integer"},
    "ListType": {"array"},
}
# Fields of older versions, and those that our types share though only some of Copilot's have them.
OPTIONAL_FIELD_SUFFIXES = (
    "parentToolCallId",
    "metrics.exit_code",
    "Used.initiator",
    "Used.cost",
    "Snapshot.totalPremiumRequests",
    "data.totalPremiumRequestCost",
    "metrics.linesAdded",
    "metrics.linesRemoved",
)
# Each call's parameters, and the fields of its result, that the extension relies on.
RPC_CALLS = {
    "permissions.handlePendingPermissionRequest": ("requestId result", "success"),
    "permissions.getMode": ("", "mode"),
    "permissions.setMode": ("mode", "mode"),
    "mode.get": ("", ""),
    "mode.set": (
        "mode expectedMode restorePlanModel planExitAction",
        "status deferImplementation armInteractiveContinuation",
    ),
    "ui.handlePendingAutoModeSwitch": ("requestId response", "success"),
    "ui.handlePendingElicitation": ("requestId result", "success"),
    "ui.handlePendingExitPlanMode": ("requestId response", "success"),
    "ui.handlePendingSessionLimitsExhausted": ("requestId response", "success"),
    "ui.handlePendingUserInput": ("requestId response", "success"),
    "eventLog.read": ("cursor types max waitMs direction", "events cursor hasMore cursorStatus"),
    "eventLog.tail": ("", "cursor"),
    "metadata.activity": ("", "hasActiveWork"),
    "metadata.isProcessing": ("", "processing"),
    "queue.pendingItems": ("", "items.id items.kind steeringMessages"),
    "queue.sendNow": ("id", ""),
    "queue.setDrainPaused": ("paused", ""),
    "tasks.list": ("", "tasks.id tasks.type tasks.status tasks.error tasks.toolCallId"),
    "tasks.sendMessage": ("id message", "sent error"),
    "tasks.cancel": ("id", "cancelled"),
    "permissions.pendingRequests": ("", "items.requestId"),
    "usage.getMetrics": ("", "totalNanoAiu modelMetrics.*.usage.inputTokens agentMetrics.*.totalNanoAiu currentModel"),
    "name.get": ("", "name"),
}


@pytest.fixture
def load_schema(create_lab):
    """Provide a function that returns one of the CLI's JSON schemas by name."""
    version = json.loads((REPOSITORY / "package.json").read_bytes())["devDependencies"]["@github/copilot"]
    lab = create_lab({})
    subprocess.run([lab.command[0], "--help"], env=lab.env, capture_output=True, check=True)  # unpacks it
    cache_directories = (REPOSITORY / "node_modules/.cache", lab.environment.home)
    [schema_directory, *_] = [
        path for directory in cache_directories for path in directory.glob(f"**/{version}/schemas")
    ]
    return lambda name: json.loads((schema_directory / f"{name}.schema.json").read_bytes())


def iterate_variants(node, document):
    """Yield the alternatives of the schema `node`, with references and unions resolved in `document`."""
    if "$ref" in node:
        yield from iterate_variants(document["definitions"][node["$ref"].rpartition("/")[2]], document)
    elif choices := node.get("anyOf") or node.get("oneOf"):
        for choice in choices:
            yield from iterate_variants(choice, document)
    else:
        yield node


def find_fields(path, node, document):
    """Return the schemas of the field at the dotted `path` below `node`."""
    nodes = list(iterate_variants(node, document))
    for name in path.split("."):
        nodes = [element for parent in nodes for element in iterate_variants(parent.get("items", parent), document)]
        fields = [
            parent.get("additionalProperties") if name == "*" else parent.get("properties", {}).get(name)
            for parent in nodes
        ]
        nodes = [
            variant for field in fields if isinstance(field, dict) for variant in iterate_variants(field, document)
        ]
    return nodes


def test_every_decoded_field_exists_with_its_type(load_schema):
    document = load_schema("session-events")
    events = {find_fields("type", event, document)[0]["const"]: event for event in iterate_variants(document, document)}
    assert set(SUBSCRIBED_TAGS) <= set(events)
    mismatches = []
    for event_class in COPILOT_EVENT_TYPES:
        for path, type_name in list_leaf_fields(event_class):
            fields = find_fields(path, events[get_event_tag(event_class)], document)
            types = set(re.findall(r"\w+", str([node.get("type") for node in fields])))
            if (fields and not types & JSON_TYPES.get(type_name, types)) or not (
                fields or path.endswith(OPTIONAL_FIELD_SUFFIXES)
            ):
                mismatches.append((get_event_tag(event_class), path, types))
    assert mismatches == [("exit_plan_mode.requested", "data.toolCallId", set())]  # sent, though the schema lacks it


def test_model_switch_dialog_offers_each_response_of_the_schema(load_schema):
    document = load_schema("api")
    [response] = find_fields("response", document["session"]["ui"]["handlePendingAutoModeSwitch"]["params"], document)
    dialog = build_dialog("auto_mode_switch.requested", {"retryAfterSeconds": 90}, None, has_approver=False)
    assert {dialog.build_response(choice, {}) for choice in dialog.choices} == set(response["enum"])
    assert dialog.parts[-1]["text"] == "2 min"


def test_every_rpc_call_exists_with_its_parameters_and_results(load_schema):
    document = load_schema("api")
    source = "".join(path.read_text(encoding="utf-8") for path in RELAY_PATH.parent.glob("*.mjs"))
    assert set(re.findall(rf"\b((?:{'|'.join(document['session'])})\.\w+)\(", source)) - {
        "tasks.find",
        "tasks.filter",
    } == set(RPC_CALLS)
    for call, (parameters, results) in RPC_CALLS.items():
        group, name = call.split(".")
        method = document["session"][group][name]
        assert set(next(iterate_variants(method["params"], document))["required"]) <= {"sessionId", *parameters.split()}
        assert all(find_fields(path, method["params"], document) for path in parameters.split()), call
        assert all(find_fields(path, method["result"], document) for path in results.split()), call
