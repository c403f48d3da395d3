"""The JSON types of a request's dialog and its form fields."""

from typing import Literal, NotRequired, TypedDict

from avatar_bridge.schema.markdown import Markdown

FieldType = Literal["string", "number", "integer", "boolean", "array"]
FieldValue = bool | int | float | str | list[str]


class Option(TypedDict):
    """One selectable option. The user sees `label`, and the client sends `value`."""

    value: str
    label: str


class Field(TypedDict):
    """One input field of a form.

    `least` and `most` are the minimum and the maximum of a number, or of the length of a text or a list. If `open` is
    true, free text is accepted besides the `options`.
    """

    name: str
    type: FieldType
    label: str
    help: str | None
    required: bool
    default: FieldValue | None
    options: list[Option]
    open: bool
    least: float | None
    most: float | None
    format: str | None


PartStyle = Literal["text", "code", "diff", "warning"]


class DialogPart(TypedDict):
    """One labelled section of a dialog. `look` is its display style. A plan also has `text` parsed, in `markdown`."""

    label: str
    text: str
    look: PartStyle
    markdown: NotRequired[Markdown]


class DialogView(TypedDict):
    """The dialog of one pending request.

    If `choices` is empty, the request can be answered only in the terminal, and `barred` gives the reason.
    `defaultChoice` is the choice that Enter in a field submits. `note` explains the choices.
    """

    requestId: str
    title: str
    parts: list[DialogPart]
    fields: list[Field]
    choices: list[Option]
    barred: str | None
    defaultChoice: str | None
    note: str | None
