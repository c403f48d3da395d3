"""Introspection of the event structs: their tags and fields, as Copilot spells them in JSON."""

from msgspec import inspect


def get_event_tag(event_class):
    """Return the JSON `type` of `event_class`."""
    return event_class.__struct_config__.tag


def list_leaf_fields(event_class):
    """Yield the dotted path and the type name of each field. `*` stands for any key; a list's items share its path."""
    return _iterate_leaf_fields(inspect.type_info(event_class), "")


def _iterate_leaf_fields(type_info, path):
    match type_info:
        case inspect.StructType():
            for field in type_info.fields:
                yield from _iterate_leaf_fields(field.type, f"{path}.{field.encode_name}".lstrip("."))
        case inspect.UnionType():
            yield from _iterate_leaf_fields(
                next(member for member in type_info.types if not isinstance(member, inspect.NoneType)), path
            )
        case inspect.ListType(item_type=inspect.StructType() as item):
            yield from _iterate_leaf_fields(item, path)
        case inspect.DictType(value_type=inspect.StructType() as value):
            yield from _iterate_leaf_fields(value, f"{path}.*")
        case _:
            yield path, type(type_info).__name__
