"""What the user sees of a request, and which responses may go back to Copilot."""

import pytest

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.copilot.requests import build_dialog
from avatar_bridge.review.markdown import parse_escaped_markdown

SCHEMA = {
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 4},
        "mail": {"type": "string", "format": "email"},
        "day": {"type": "string", "format": "date"},
        "db": {"type": "string", "oneOf": [{"const": "pg", "title": "Postgres"}]},
        "depth": {"type": "integer", "minimum": 0, "maximum": 300},
        "dive": {"type": "boolean"},
        "crew": {"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 1},
    },
    "required": ["dive"],
}


def build_form_dialog(schema=SCHEMA, **data):
    data = {"elicitationSource": "server"} | data
    return build_dialog(
        "elicitation.requested", {"message": "?", "requestedSchema": schema, **data}, None, has_approver=False
    )


def build_permission_dialog(prompt=None, *, approvals=True, **permission):
    data = {"permissionRequest": {"kind": "shell", **permission}, "promptRequest": prompt}
    return build_dialog("permission.requested", data, "/sea", has_approver=approvals)


def test_valid_values_are_sent_unchanged():
    values = {"name": "Ned", "mail": "a@b", "day": "1866-07-20", "db": "pg", "depth": 0, "dive": False, "crew": ["b"]}
    assert build_form_dialog().build_response("accept", values) == {"action": "accept", "content": values}
    assert build_form_dialog().build_response("decline", {}) == {"action": "decline"}


@pytest.mark.parametrize(
    ("values", "expected_error"),
    [
        ({"name": "N"}, "at least 2 characters"),
        ({"name": "Conseil"}, "at most 4 characters"),
        ({"mail": "ned"}, "not a valid email"),
        ({"day": "1866-02-30"}, "not a valid date"),
        ({"db": "Postgres"}, "one of its choices"),
        ({"depth": -1}, "at least 0"),
        ({"depth": True}, "a whole number"),
        ({"dive": "yes"}, "yes or no"),
        ({"crew": ["a", "b"]}, "at most 1 choices"),
        ({"crew": ["c"]}, "one of its choices"),
        ({"other": 1}, "no field other"),
    ],
)
def test_invalid_value_is_rejected_with_the_reason(values, expected_error):
    with pytest.raises(BridgeError, match=expected_error):
        build_form_dialog().build_response("accept", {"dive": True} | values)


def test_form_from_the_model_accepts_a_value_outside_its_choices():
    assert (
        build_form_dialog(elicitationSource=None).build_response("accept", {"dive": True, "db": "none"})["content"][
            "db"
        ]
        == "none"
    )


def test_unknown_choice_is_rejected():
    with pytest.raises(BridgeError, match="choice must be one of decline, accept, got 'allow'"):
        build_form_dialog().build_response("allow", {})


def test_missing_required_field_is_rejected():
    with pytest.raises(BridgeError, match="dive needs an answer"):
        build_form_dialog().build_response("accept", {})


@pytest.mark.parametrize(
    "dialog",
    [
        build_form_dialog({"properties": {"nested": {"type": "object"}}}),
        build_form_dialog({"properties": {"code": {"type": "string", "pattern": "(a+)+"}}}),
        build_form_dialog(mode="url", url="https://example.org"),
        build_permission_dialog(managedApprovalRequired=True),
        build_permission_dialog({"managedApprovalRequired": True}),
        build_permission_dialog(kind="extension-permission-access"),
        build_permission_dialog(approvals=False),
    ],
)
def test_terminal_only_request_has_no_choices(dialog):
    assert not dialog.choices
    for choice in ("allow", "accept"):
        with pytest.raises(BridgeError, match="terminal"):
            dialog.build_response(choice, {})


def test_permission_shows_warnings_first_and_includes_unknown_fields():
    dialog = build_permission_dialog(
        fullCommandText="ls\r\u200b\u00a0é\ufe0f\nrm", requestSandboxBypass=True, novel={"a": 1}
    )
    assert [(part["look"], part["text"]) for part in dialog.parts] == [
        ("warning", "Yes"),
        ("code", "ls⟨U+000D⟩⟨U+200B⟩⟨U+00A0⟩é⟨U+FE0F⟩\nrm"),
        ("code", "/sea"),
        ("code", '{\n  "a": 1\n}'),
    ]


def test_permission_is_allowed_once_or_denied_with_a_reason():
    assert list(build_permission_dialog().choices) == ["deny", "allow"]
    assert build_permission_dialog().build_response("allow", {}) == {"kind": "approve-once"}
    assert build_permission_dialog().build_response("deny", {"reason": " "})["feedback"].strip()


def test_question_response_states_whether_the_answer_was_freeform():
    data = {"question": "?", "choices": ["pg"]}
    freeform_dialog = build_dialog("user_input.requested", data, None, has_approver=False)
    assert [freeform_dialog.build_response("accept", {"answer": text})["wasFreeform"] for text in ("pg", "none")] == [
        False,
        True,
    ]
    choices_only_dialog = build_dialog(
        "user_input.requested", data | {"allowFreeform": False}, None, has_approver=False
    )
    with pytest.raises(BridgeError, match="one of its choices"):
        choices_only_dialog.build_response("accept", {"answer": "none"})


def build_plan_dialog(*, approvals=False, **data):
    data = {"summary": "Dive", "actions": ["interactive", "autopilot", "autopilot_fleet"]} | data
    return build_dialog("exit_plan_mode.requested", data, None, has_approver=approvals)


@pytest.mark.parametrize(
    ("permission_mode", "approvals", "expected_choices"),
    [
        ("manual", False, []),
        (None, False, []),
        ("manual", True, ["autopilot_fleet_allow_all", "autopilot_allow_all"]),
        ("allow-all", False, ["autopilot_fleet", "autopilot"]),
        ("assisted", True, ["autopilot_fleet", "autopilot"]),
    ],
)
def test_autopilot_is_offered_only_with_permissions(permission_mode, approvals, expected_choices):
    dialog = build_plan_dialog(permissionMode=permission_mode, approvals=approvals)
    assert list(dialog.choices) == ["return", *expected_choices, "interactive"]
    for choice, label in dialog.choices.items():
        assert (dialog.get_answer_call(choice) == "allowAllPlan") is label.startswith("Allow all permissions")
    if "autopilot" not in expected_choices:
        with pytest.raises(BridgeError, match="approve the plan in the terminal"):
            dialog.build_response("autopilot", {})


def test_plan_is_parsed_and_its_invisible_characters_are_escaped():
    view = build_plan_dialog(planContent="**a\u200b** &#x202E;<img>\r\n").build_view("r", parse_escaped_markdown)
    assert view["parts"][1]["text"] == "**a⟨U+200B⟩** &#x202E;<img>⟨U+000D⟩\n"
    [paragraph] = view["parts"][1]["markdown"]
    assert list(filter(None, paragraph["children"])) == [{"tag": "strong", "children": ["a⟨U+200B⟩"]}, " ⟨U+202E⟩<img>"]


@pytest.mark.parametrize(
    ("used_credits", "shortfall", "rejected", "accepted"),
    [(40, "10", 10, 10.01), (30, "0", 0, 1), (30.1, "0.1", 0.1, 0.11), (42.3412, "12.35", 12.34, 12.36)],
)
def test_added_credits_must_raise_the_limit_above_the_credits_used(used_credits, shortfall, rejected, accepted):
    data = {"usedAiCredits": used_credits, "maxAiCredits": 30}
    dialog = build_dialog("session_limits_exhausted.requested", data, None, has_approver=False)
    assert f"more than {shortfall}," in dialog.fields[0]["help"]
    for values in ({}, {"credits": rejected}, {"credits": -1}):
        with pytest.raises(BridgeError, match=f"more than {shortfall},"):
            dialog.build_response("add", values)
    assert dialog.build_response("add", {"credits": accepted}) == {"action": "add", "additionalAiCredits": accepted}
    assert dialog.build_response("unset", {"credits": -1}) == {"action": "unset"}


def test_enter_neither_decides_a_permission_nor_approves_a_plan():
    default_choices = [
        dialog.build_view("r", parse_escaped_markdown)["defaultChoice"]
        for dialog in (build_permission_dialog(), build_plan_dialog(), build_form_dialog())
    ]
    assert default_choices == [None, "return", "accept"]
