"""The table of the requests that Copilot makes of the user: permissions, questions, plans and limits."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from avatar_bridge.common.ids import CallId
from avatar_bridge.copilot import dialogs, events
from avatar_bridge.copilot.dialogs import Dialog, DialogContext, JsonObject

RequestKind = Literal["permission", "question", "plan", "limit", "other"]

_PERMISSION_VERBS = {"shell": "Run", "write": "Write", "read": "Read", "url": "Open", "memory": "Remember"}


class RequestType(NamedTuple):
    """One row of `REQUEST_TYPES`."""

    opening_event: type[events.RequestOpened]
    closing_event: type[events.RequestClosed]
    kind: RequestKind
    label_prefix: str | None = None  # precedes the subject on a card
    get_subject: Callable[[Any], str | None] = lambda _: None  # takes the data of `opening_event`
    get_server_name: Callable[[Any], str | None] = lambda _: None  # of the MCP server that made the request
    report_phrase: str = "an answer"  # follows "waits for" in the report
    build_dialog: Callable[[JsonObject, DialogContext], Dialog] = dialogs.build_terminal_only_dialog
    answer_call: str = ""  # the key in `answers.mjs`; empty if only the terminal can answer


class RequestDescription(NamedTuple):
    """What one request is about, and which tool call or MCP server made it."""

    type: RequestType
    label_prefix: str | None = None
    subject: str | None = None
    call_id: CallId | None = None
    server_name: str | None = None
    is_path_subject: bool = False


QUESTION_REQUEST_TYPE = RequestType(
    events.InputRequested,
    events.InputAnswered,
    kind="question",
    get_subject=lambda data: data.question,
    build_dialog=dialogs.build_question_dialog,
    answer_call="question",
)

REQUEST_TYPES = (
    QUESTION_REQUEST_TYPE,
    RequestType(
        events.FormRequested,
        events.FormAnswered,
        kind="question",
        get_subject=lambda data: data.message,
        get_server_name=lambda data: data.elicitation_source,
        build_dialog=dialogs.build_form_dialog,
        answer_call="form",
    ),
    RequestType(  # its label and subject depend on the permission: see `_describe_permission`
        events.PermissionRequested,
        events.PermissionAnswered,
        kind="permission",
        report_phrase="a permission",
        build_dialog=dialogs.build_permission_dialog,
        answer_call="permission",
    ),
    RequestType(
        events.PlanRequested,
        events.PlanAnswered,
        kind="plan",
        label_prefix="Approve the plan",
        get_subject=lambda data: data.summary,
        report_phrase="the approval of a plan",
        build_dialog=dialogs.build_plan_dialog,
        answer_call="plan",
    ),
    RequestType(
        events.LimitRequested,
        events.LimitAnswered,
        kind="limit",
        label_prefix="Raise the session's credit limit",
        report_phrase="a higher credit limit",
        build_dialog=dialogs.build_limit_dialog,
        answer_call="limit",
    ),
    RequestType(
        events.ModelSwitchRequested,
        events.ModelSwitchAnswered,
        kind="other",
        label_prefix="Switch models after a rate limit",
        build_dialog=dialogs.build_model_switch_dialog,
        answer_call="modelSwitch",
    ),
    RequestType(
        events.SamplingRequested,
        events.SamplingAnswered,
        kind="other",
        label_prefix="Let an MCP server use the model",
        get_subject=lambda data: data.server_name,
        get_server_name=lambda data: data.server_name,
    ),
    RequestType(
        events.SignInRequested,
        events.SignInAnswered,
        kind="other",
        label_prefix="Sign in to an MCP server",
        get_subject=lambda data: data.server_name,
        get_server_name=lambda data: data.server_name,
    ),
)

_TYPES_BY_TAG = {request_type.opening_event.__struct_config__.tag: request_type for request_type in REQUEST_TYPES}


def describe_request(event: events.RequestOpened) -> RequestDescription | None:
    """Return the description of the request that `event` opens, or None if a hook has already answered it."""
    request_type, data = _TYPES_BY_TAG[event.__struct_config__.tag], event.data
    if isinstance(data, events.PermissionRequested.Data):
        return None if data.resolved_by_hook else _describe_permission(request_type, data.permission_request)
    return RequestDescription(
        request_type,
        request_type.label_prefix,
        request_type.get_subject(data),
        getattr(data, "tool_call_id", None),
        request_type.get_server_name(data),
    )


def _describe_permission(request_type: RequestType, permission: events.Permission) -> RequestDescription:
    path = permission.file_name or permission.path
    command = permission.full_command_text and permission.full_command_text.strip().replace("\n", " ↵ ")
    subject = command or path or permission.url or permission.tool_name or permission.fact
    subject = subject or permission.extension_name or permission.name
    verb = "Run" if permission.full_command_text else _PERMISSION_VERBS.get(permission.kind, f"Allow {permission.kind}")
    return RequestDescription(request_type, verb, subject, permission.tool_call_id, is_path_subject=subject is path)


def build_dialog(event_type: str, data: JsonObject, working_directory: str | None, *, has_approver: bool) -> Dialog:
    """Return the dialog for a request event with the type `event_type` and the undecoded `data`.

    `has_approver` is whether the approvals extension is connected. A request of an unknown type, or with a
    field that cannot be shown, gets a dialog with no choices.
    """
    context = DialogContext(working_directory, has_approver)
    if not (request_type := _TYPES_BY_TAG.get(event_type)) or not dialogs.has_valid_field_types(data):
        return dialogs.build_terminal_only_dialog(data, context)
    return request_type.build_dialog(data, context)._replace(answer_call=request_type.answer_call)
