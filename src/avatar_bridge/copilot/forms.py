"""Converting a question's JSON Schema to form fields, and validating an answer, which Copilot does not do."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any
from urllib.parse import urlsplit

import msgspec

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import escape_invisible_characters
from avatar_bridge.schema.dialogs import Field, FieldType, FieldValue, Option

# For each field type: the Python types of a valid value, and its description in an error message.
_VALUE_TYPES: frozendict[FieldType, tuple[tuple[type, ...], str]] = frozendict(
    {
        "string": ((str,), "text"),
        "number": ((int, float), "a number"),
        "integer": ((int,), "a whole number"),
        "boolean": ((bool,), "yes or no"),
        "array": ((list,), "a list"),
    }
)
_LENGTH_UNITS = frozendict(string=" characters", array=" choices")


class _ConstSchema(msgspec.Struct):
    const: str
    title: str | None = None


class _EnumSchema(msgspec.Struct, rename="camel", kw_only=True):
    enum: list[str] = []
    enum_names: list[str] = []
    one_of: list[_ConstSchema] = []
    any_of: list[_ConstSchema] = []


class _PropertySchema(_EnumSchema, rename="camel"):
    type: FieldType
    title: str | None = None
    description: str | None = None
    default: FieldValue | None = None
    items: _EnumSchema | None = None
    format: str | None = None
    pattern: None = None  # rejects the schema: a regular expression from a model or a server is never run
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None


class _ObjectSchema(msgspec.Struct):
    properties: dict[str, _PropertySchema] = {}
    required: list[str] = []


def create_field(name: str, label: str, field_type: FieldType = "string") -> Field:
    """Return an optional field without constraints."""
    return _build_field(name, _PropertySchema(field_type, label), is_required=False)


def parse_fields(schema: object) -> list[Field] | None:
    """Return the fields of the JSON Schema `schema`, or None if a flat form cannot validate it."""
    try:
        parsed = msgspec.convert(schema or {}, _ObjectSchema)
    except msgspec.ValidationError:
        return None
    fields = [
        _build_field(name, property_schema, is_required=name in parsed.required)
        for name, property_schema in parsed.properties.items()
    ]
    return None if any(field["type"] == "array" and not field["options"] for field in fields) else fields


def validate_values(fields: Sequence[Field], values: Mapping[str, FieldValue]) -> None:
    """Raise BridgeError for the first of `values` that is unknown, missing or invalid according to `fields`."""
    if unknown_names := values.keys() - {field["name"] for field in fields}:
        raise BridgeError(f"the form has no field {min(unknown_names)}")
    for field in fields:
        if field["name"] not in values:
            if field["required"]:
                raise BridgeError(f"{field['label']} needs an answer")
        elif violation := _find_violation(field, values[field["name"]]):
            raise BridgeError(f"{field['label']} {violation}")


def _build_field(name: str, schema: _PropertySchema, *, is_required: bool) -> Field:
    bounds_by_type = {"string": (schema.min_length, schema.max_length), "array": (schema.min_items, schema.max_items)}
    minimum, maximum = bounds_by_type.get(schema.type, (schema.minimum, schema.maximum))
    return {
        "name": name,
        "type": schema.type,
        "label": escape_invisible_characters(schema.title or name),
        "help": schema.description and escape_invisible_characters(schema.description),
        "required": is_required,
        "default": schema.default,
        "options": _build_options(schema.items or schema),
        "open": False,
        "least": minimum,
        "most": maximum,
        "format": schema.format,
    }


def _build_options(schema: _EnumSchema) -> list[Option]:
    labels_by_value = dict(zip(schema.enum, schema.enum_names, strict=False))
    options = [(value, labels_by_value.get(value, value)) for value in schema.enum]
    options += [(option.const, option.title or option.const) for option in schema.one_of + schema.any_of]
    return [Option(value=value, label=escape_invisible_characters(label)) for value, label in options]


def _find_violation(field: Field, value: Any) -> str | None:
    """Return why `value` is invalid, as a phrase that follows the label of `field`, or None if it is valid."""
    valid_types, type_description = _VALUE_TYPES[field["type"]]
    if type(value) not in valid_types:
        return f"must be {type_description}"
    if field["options"] and not field["open"]:
        allowed_values = {option["value"] for option in field["options"]}
        if not allowed_values.issuperset(value if isinstance(value, list) else [value]):
            return "must be one of its choices"
    unit = _LENGTH_UNITS.get(field["type"], "")
    size = len(value) if unit else value
    verb = "have" if unit else "be"
    if field["least"] is not None and size < field["least"]:
        return f"must {verb} at least {str(field['least']).removesuffix('.0')}{unit}"
    if field["most"] is not None and size > field["most"]:
        return f"must {verb} at most {str(field['most']).removesuffix('.0')}{unit}"
    if isinstance(value, str) and not _matches_format(value, field["format"]):
        return f"is not a valid {field['format']}"
    return None


def _matches_format(text: str, format_name: str | None) -> bool:
    """Return whether `text` has the JSON Schema format `format_name`. An unknown format matches any text."""
    try:
        match format_name:
            case "email":
                return bool(re.fullmatch(r"[^@\s]+@[^@\s]+", text))
            case "uri":
                return bool(urlsplit(text).scheme)
            case "date":
                return date.fromisoformat(text).isoformat() == text
            case "date-time":
                return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False
    return True
