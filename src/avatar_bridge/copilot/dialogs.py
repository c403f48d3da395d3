"""Building a dialog for each type of request: what the user sees, and the response that goes back to Copilot."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import escape_invisible_characters
from avatar_bridge.copilot.forms import create_field, parse_fields, validate_values
from avatar_bridge.schema.dialogs import DialogPart, DialogView, Field, FieldValue, PartStyle
from avatar_bridge.schema.markdown import Markdown

JsonObject = dict[str, Any]
FieldValues = Mapping[str, FieldValue]

_DEFAULT_DENIAL_REASON = "The user denied this."  # without feedback, Copilot ends the run
_PLAN_ACTION_LABELS = {
    "interactive": "Approve",
    "autopilot": "Approve, on autopilot",
    "autopilot_fleet": "Approve, on autopilot with a fleet",
    "exit_only": "Approve, and only leave plan mode",
}
_AUTOPILOT_ACTIONS = ("autopilot", "autopilot_fleet")
_ALLOW_ALL_CHOICES = {  # the plan action and the label of each choice
    "autopilot_fleet_allow_all": ("autopilot_fleet", "Allow all permissions, and approve on autopilot with a fleet"),
    "autopilot_allow_all": ("autopilot", "Allow all permissions, and approve on autopilot"),
}
_APPROVALS_SETUP_HINT = "run `avatar-bridge install --approvals`, restart Copilot, and grant what it asks for"
_ALLOW_ALL_NOTE = (
    "Autopilot cannot ask for permissions. “Allow all permissions” lets this session use every tool, path and URL"
    " without asking, until you change that with /permissions. The sandbox setting does not change."
    " For autopilot with fewer permissions, approve the plan in the terminal."
)
_NO_AUTOPILOT_NOTE = (
    "For autopilot, approve the plan in the terminal, which asks how to handle permissions."
    f" To allow all permissions from here, {_APPROVALS_SETUP_HINT}."
)
# The label and the style of each field of a permission request, in display order.
_PERMISSION_PARTS: dict[str, tuple[str, PartStyle]] = {
    "warning": ("Warning", "warning"),
    "requestSandboxBypass": ("It would run outside the sandbox", "warning"),
    "requestSandboxPermissive": ("It would run with the sandbox's limits lifted", "warning"),
    "requestSandboxBypassReason": ("Why outside the sandbox", "warning"),
    "sandboxPathGrant": ("Access to a path outside the sandbox", "warning"),
    "fullCommandText": ("Command", "code"),
    "url": ("URL", "code"),
    "redirectedFrom": ("Redirected from", "code"),
    "fileName": ("File", "code"),
    "path": ("Path", "code"),
    "resolvedPath": ("Real path", "code"),
    "diff": ("Change", "diff"),
    "newFileContents": ("New content", "code"),
    "serverName": ("MCP server", "code"),
    "toolName": ("Tool", "code"),
    "args": ("Arguments", "code"),
    "resolvedWorkingDirectory": ("Working directory", "code"),
    "intention": ("The agent says", "text"),
}
# These repeat the command or the diff, or are internal to Copilot. Any other field is shown, known or not.
_HIDDEN_PERMISSION_FIELDS = {
    *("kind", "toolCallId", "commands", "commandSegments", "possiblePaths", "possibleUrls", "resolvedPaths"),
    *("hasWriteFileRedirection", "canOfferSessionApproval", "shellType", "fileEdits", "managedApprovalRequired"),
}


class Dialog(NamedTuple):
    """What the user sees of one request, and how the answer becomes a response."""

    title: str
    parts: list[DialogPart]
    fields: tuple[Field, ...] = ()
    choices: Mapping[str, str] = {}  # the label of each button, by its value
    response_builder: Callable[[str, FieldValues], JsonObject | str] = lambda choice, values: {}
    terminal_only_reason: str | None = None  # why only the terminal can answer
    default_choice: str | None = None
    note: str | None = None
    markdown_sources: Mapping[str, str] = {}  # by the label of the part
    answer_call: str = ""  # set from the table in `requests.py`

    def build_view(self, request_id: str, parse_markdown: Callable[[str], Markdown]) -> DialogView:
        """Return the JSON form of the dialog for `request_id`, with its Markdown parsed by `parse_markdown`."""
        sources = self.markdown_sources
        return {
            "requestId": request_id,
            "title": self.title,
            "parts": [
                {**part, "markdown": parse_markdown(sources[part["label"]])} if part["label"] in sources else part
                for part in self.parts
            ],
            "fields": list(self.fields),
            "choices": [{"value": value, "label": label} for value, label in self.choices.items()],
            "barred": self.terminal_only_reason,
            "defaultChoice": self.default_choice if self.default_choice in self.choices else None,
            "note": self.note,
        }

    def get_answer_call(self, choice: str) -> str:
        """Return the name of the extension's call that sends `choice`."""
        return "allowAllPlan" if choice in _ALLOW_ALL_CHOICES else self.answer_call

    def convert_to_orphaned(self) -> Dialog:
        """Return the dialog for a stopped run, for which an answer only closes the dialog in the terminal."""
        choices = {"deny": "Close it in the terminal"} if self.choices else {}
        return self._replace(title="has a dialog left over from a stopped run", fields=(), choices=choices)

    def build_response(self, choice: str, values: FieldValues) -> JsonObject | str:
        """Return the response to Copilot for `choice` and `values`. Raises BridgeError if either is invalid."""
        if choice not in self.choices:
            message = f"choice must be one of {', '.join(self.choices)}, got {choice!r}. {self.note or ''}"
            raise BridgeError(self.terminal_only_reason or message.strip(". "))
        if choice not in ("decline", "cancel"):
            validate_values(self.fields, values)
        return self.response_builder(choice, values)


class _PromptFields(msgspec.Struct):
    paths: list[Any] | None = None


class _RequestFields(msgspec.Struct, rename="camel"):
    """The fields of a request whose types the dialogs depend on. All others are only displayed."""

    permission_request: JsonObject | None = None
    prompt_request: _PromptFields | None = None
    choices: list[Any] | None = None
    actions: list[Any] = []
    used_ai_credits: float = 0
    max_ai_credits: float = 0
    retry_after_seconds: float | None = None


class DialogContext(NamedTuple):
    """What a dialog depends on besides its request."""

    working_directory: str | None
    has_approver: bool  # the approvals extension is connected


def has_valid_field_types(data: JsonObject) -> bool:
    """Return whether the fields of the request `data` that a dialog reads have their expected types."""
    try:
        msgspec.convert(data, _RequestFields)
    except msgspec.ValidationError:
        return False
    return True


def build_terminal_only_dialog(data: JsonObject, _: DialogContext) -> Dialog:
    """Return the dialog of a request that the page can show, but not answer."""
    parts = _build_parts(("serverName", data.get("serverName"), "code"))
    return Dialog("asks for something", parts, terminal_only_reason="Copilot takes this answer only in its terminal.")


def build_permission_dialog(data: JsonObject, context: DialogContext) -> Dialog:
    """Return the dialog of a permission request. It has no choices if only the terminal may answer."""
    permission = data.get("permissionRequest") or {}
    prompt = data.get("promptRequest") or {}
    parts = _build_parts(*_list_permission_parts(permission, prompt, context.working_directory))
    dialog = Dialog("asks for a permission", parts)
    if permission.get("managedApprovalRequired") or prompt.get("managedApprovalRequired"):
        return dialog._replace(terminal_only_reason="Your organization requires approval in the terminal.")
    if str(permission.get("kind")).startswith("extension"):
        return dialog._replace(terminal_only_reason="Extension permissions are approved only in the terminal.")
    if not context.has_approver:
        return dialog._replace(
            terminal_only_reason=f"Answer it in the terminal. To answer permissions here, {_APPROVALS_SETUP_HINT}."
        )
    return dialog._replace(
        fields=(create_field("reason", "Reason, if you deny it"),),
        choices={"deny": "Deny", "allow": "Allow once"},
        response_builder=lambda choice, values: (
            {"kind": "approve-once"}
            if choice == "allow"
            else {"kind": "reject", "feedback": str(values.get("reason", "")).strip() or _DEFAULT_DENIAL_REASON}
        ),
    )


def _list_permission_parts(
    permission: JsonObject, prompt: JsonObject, working_directory: str | None
) -> Iterator[tuple[str, object, PartStyle]]:
    """Yield the label, value and style of each part of a permission dialog."""
    warnings = {name: prompt.get(name) for name, (_, style) in _PERMISSION_PARTS.items() if style == "warning"}
    shown = warnings | permission
    if "fullCommandText" in shown:
        shown["resolvedWorkingDirectory"] = shown.get("resolvedWorkingDirectory") or working_directory
    if shown.get("diff"):
        shown["newFileContents"] = None
    yield from ((label, shown.get(name), style) for name, (label, style) in _PERMISSION_PARTS.items())
    yield "Paths that it would get access to", "\n".join(map(str, prompt.get("paths") or ())), "code"
    known_names = _HIDDEN_PERMISSION_FIELDS | _PERMISSION_PARTS.keys()
    yield from ((name, value, "code") for name, value in permission.items() if name not in known_names)


def build_form_dialog(data: JsonObject, _: DialogContext) -> Dialog:
    """Return the dialog of a question with a JSON Schema, from the model or from an MCP server."""
    parts = _build_parts(
        ("Question", data.get("message"), "text"),
        ("From the MCP server", data.get("elicitationSource"), "code"),
        ("URL", data.get("url"), "code"),
    )
    if data.get("mode") == "url" or (fields := parse_fields(data.get("requestedSchema"))) is None:
        return Dialog(
            "has a question", parts, terminal_only_reason="This kind of question is answered only in the terminal."
        )
    # As in the terminal, the model's choices are only suggestions, while an MCP server's are enforced.
    for field in fields:
        field["open"] = field["type"] == "string" and not data.get("elicitationSource")
    return Dialog(
        "has a question",
        parts,
        fields=tuple(fields),
        choices={"decline": "Decline", "accept": "Send the answer"},
        response_builder=lambda choice, values: (
            {"action": choice, "content": dict(values)} if choice == "accept" else {"action": choice}
        ),
        default_choice="accept",
    )


def build_question_dialog(data: JsonObject, _: DialogContext) -> Dialog:
    """Return the dialog of a question that has one answer: a listed choice or free text."""
    choices = [str(choice) for choice in data.get("choices") or ()]
    answer = create_field("answer", "Answer")
    answer["options"] = [{"value": choice, "label": escape_invisible_characters(choice)} for choice in choices]
    answer["required"] = True
    answer["open"] = data.get("allowFreeform") is not False
    return Dialog(
        "has a question",
        _build_parts(("Question", data.get("question"), "text")),
        fields=(answer,),
        choices={"accept": "Send the answer"},
        response_builder=lambda _, values: {"answer": values["answer"], "wasFreeform": values["answer"] not in choices},
        default_choice="accept",
    )


def build_plan_dialog(data: JsonObject, context: DialogContext) -> Dialog:
    """Return the dialog in which the user approves a plan, or returns it with feedback."""

    def build_response(choice: str, values: FieldValues) -> JsonObject:
        if choice != "return":
            action = _ALLOW_ALL_CHOICES[choice][0] if choice in _ALLOW_ALL_CHOICES else choice
            return {"approved": True, "selectedAction": action, "autoApproveEdits": action in _AUTOPILOT_ACTIONS}
        if not (feedback := str(values.get("feedback", "")).strip()):
            raise BridgeError("to return the plan, say what should change")
        return {"approved": False, "feedback": feedback}

    choices, note = _list_plan_approvals(
        data.get("actions", []), data.get("permissionMode"), has_approver=context.has_approver
    )
    texts = {"Summary": data.get("summary"), "Plan": data.get("planContent")}
    return Dialog(
        "has a plan",
        _build_parts(*((label, text, "text") for label, text in texts.items())),
        fields=(create_field("feedback", "What should change, if you return it"),),
        choices={"return": "Return the plan", **choices},
        response_builder=build_response,
        default_choice="return",
        note=note,
        markdown_sources={label: text for label, text in texts.items() if isinstance(text, str)},
    )


def _list_plan_approvals(
    actions: list[Any], permission_mode: object, *, has_approver: bool
) -> tuple[dict[str, str], str | None]:
    """Return the labels of the approvals that the page can give, by choice, and a note on those that it cannot."""
    choices = {action: label for action, label in reversed(_PLAN_ACTION_LABELS.items()) if action in actions}
    if permission_mode in ("allow-all", "assisted") or choices.keys().isdisjoint(_AUTOPILOT_ACTIONS):
        return choices, None
    # Copilot CLI 1.0.102 pauses autopilot under manual approval until its own dialog has confirmed that mode.
    choices = {action: label for action, label in choices.items() if action not in _AUTOPILOT_ACTIONS}
    if not has_approver:
        return choices, _NO_AUTOPILOT_NOTE
    allow_all = {choice: label for choice, (action, label) in _ALLOW_ALL_CHOICES.items() if action in actions}
    return allow_all | choices, _ALLOW_ALL_NOTE


def build_limit_dialog(data: JsonObject, _: DialogContext) -> Dialog:
    """Return the dialog for a session that has reached its credit limit."""
    used_credits = data.get("usedAiCredits", 0)
    max_credits = data.get("maxAiCredits", 0)
    # Rounded up, so that any amount above the stated one is accepted.
    shortfall = math.ceil(round(max(used_credits - max_credits, 0) * 100, 7)) / 100
    requirement = f"more than {shortfall:.15g}, so that the new limit is above the credits used"

    def build_response(choice: str, values: FieldValues) -> JsonObject:
        if choice != "add":
            return {"action": choice}
        amount = values.get("credits")
        # Copilot CLI 1.0.102 accepts a smaller amount, and then fails the turn.
        if not isinstance(amount, int | float) or not shortfall < amount <= sys.float_info.max:
            raise BridgeError(f"Credits to add must be {requirement}")
        return {"action": "add", "additionalAiCredits": amount}

    return Dialog(
        "has reached the credit limit",
        _build_parts(("Credits", f"{used_credits} used, of {max_credits}", "text")),
        fields=({**create_field("credits", "Credits to add", "number"), "help": f"Add {requirement}."},),
        choices={"cancel": "Stop here", "unset": "Remove the limit", "add": "Add credits"},
        response_builder=build_response,
        default_choice="add",
    )


def build_model_switch_dialog(data: JsonObject, _: DialogContext) -> Dialog:
    """Return the dialog that offers to switch to auto mode after a rate limit."""
    retry_seconds = data.get("retryAfterSeconds")
    return Dialog(
        "has reached a rate limit",
        _build_parts(
            ("Question", "The current model is rate limited. Switch to auto mode to continue?", "text"),
            ("The limit resets in", retry_seconds and f"{math.ceil(retry_seconds / 60)} min", "text"),
        ),
        choices={"no": "No", "yes_always": "Yes (always)", "yes": "Yes"},
        response_builder=lambda choice, _: choice,
        # Copilot CLI 1.0.102 does not close this dialog on `auto_mode_switch.completed`.
        note="If the terminal still shows this question after your answer, close it there with Esc.",
    )


def _build_parts(*parts: tuple[str, object, PartStyle]) -> list[DialogPart]:
    """Return a part for each (label, value, style) in `parts` whose value is not empty."""
    return [
        {"label": label, "text": escape_invisible_characters(_format_value(value)), "look": style}
        for label, value, style in parts
        if value
    ]


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    return "Yes" if value is True else json.dumps(value, indent=2, ensure_ascii=False)
