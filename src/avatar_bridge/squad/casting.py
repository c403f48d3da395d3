"""Parsing Squad's casting files, which record the names assigned to a team's slots. Their formats vary by team."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from avatar_bridge.common.text import normalize_name, truncate_line
from avatar_bridge.common.timestamps import parse_timestamp
from avatar_bridge.squad.files import TeamFileError, parse_json

# The spellings that teams use for each JSON key, as `normalize_name` returns them, in order of preference.
_NAME_KEYS = ("persistentname", "displayname", "castname", "character", "charactername", "name", "agent")
_SLOT_KEYS = ("slot", "roleid", "id", "key")
_EARLIER_NAME_KEYS = ("previousname", "previousnames", "formername", "formernames", "renamedfrom")
_TIMESTAMP_KEYS = ("createdat", "castat", "timestamp", "usedat", "date", "created")
_CAST_KEYS = ("agents", "agentmap", "cast", "members")
_SNAPSHOT_KEYS = ("assignmentcastsnapshots", "assignments")
_RETIRED_STATUS = re.compile("retired|alumni|archived|removed|inactive", re.IGNORECASE)


class RegistryEntry(NamedTuple):
    """One agent in the casting registry or in a snapshot. Times are seconds since 1970."""

    name: str
    key: str | None = None  # its slot: the position in the team, such as `tester`, that outlasts a name
    role: str | None = None
    earlier_names: tuple[str, ...] = ()
    is_retired: bool = False
    created_at: float | None = None
    retired_at: float | None = None


class CastSnapshot(NamedTuple):
    """The team's cast, which is its assignment of names to slots, at the time `created_at`."""

    created_at: float | None
    cast: tuple[RegistryEntry, ...]  # files pair slot with name, or name with role, so `key` may be the name


class Casting(NamedTuple):
    """The content of one casting file."""

    entries: tuple[RegistryEntry, ...] = ()
    snapshots: tuple[CastSnapshot, ...] = ()


def parse_casting(source: str) -> Casting:
    """Parse `source`, a `registry.json` or `history.json`. Either may have snapshots. Raises TeamFileError."""
    document = parse_json(source)
    if not isinstance(document, dict | list):
        raise TeamFileError("contains neither a JSON object nor a list")
    fields = _normalize_fields(document)
    snapshots = _get_first_value(fields, _SNAPSHOT_KEYS)
    agents = _get_first_value(fields, _CAST_KEYS)
    if agents is None and snapshots is None:
        # A bare list or object: of snapshots if its items hold a cast, else of agents.
        collection = (
            {key: item for key, item in _list_items(document) if isinstance(item, dict)} if fields else document
        )
        if any(_get_first_value(_normalize_fields(item), _CAST_KEYS) for _, item in _list_items(collection)):
            snapshots = collection
        else:
            agents = collection
    usage_records = (_normalize_fields(item) for _, item in _list_items(fields.get("universeusagehistory")))
    timestamps_by_assignment = {
        truncate_line(record.get("assignmentid")): parse_timestamp(_get_first_value(record, _TIMESTAMP_KEYS))
        for record in usage_records
    }
    return Casting(
        tuple(_parse_entries(agents)),
        tuple(_parse_snapshot(key, item, timestamps_by_assignment) for key, item in _list_items(snapshots)),
    )


def get_latest_cast(snapshots: list[CastSnapshot]) -> tuple[RegistryEntry, ...]:
    """Return the newest non-empty cast in `snapshots`. Among those with equal or no dates, the last one wins."""
    non_empty_snapshots = [snapshot for snapshot in snapshots if snapshot.cast]
    return (
        max(reversed(non_empty_snapshots), key=lambda snapshot: snapshot.created_at or 0).cast
        if non_empty_snapshots
        else ()
    )


def _parse_snapshot(
    key: str | None, item: object, timestamps_by_assignment: Mapping[str | None, float | None]
) -> CastSnapshot:
    fields = _normalize_fields(item)
    assignment_id = key or truncate_line(fields.get("assignmentid"))
    created_at = (
        parse_timestamp(_get_first_value(fields, _TIMESTAMP_KEYS))
        or (timestamps_by_assignment.get(assignment_id) if assignment_id else None)
        or parse_timestamp(key)
    )
    cast = _get_first_value(fields, _CAST_KEYS)
    return CastSnapshot(created_at, tuple(_parse_entries(item if cast is None and isinstance(item, list) else cast)))


def _parse_entries(agents: object) -> Iterator[RegistryEntry]:
    for key, item in _list_items(agents):
        fields = _normalize_fields(item)
        if name := truncate_line(item) or truncate_line(_get_first_value(fields, _NAME_KEYS)) or key:
            earlier_names = _get_first_value(fields, _EARLIER_NAME_KEYS)
            if not isinstance(earlier_names, list):
                earlier_names = [earlier_names]
            yield RegistryEntry(
                name,
                key=key or truncate_line(_get_first_value(fields, _SLOT_KEYS)) or truncate_line(fields.get("name")),
                role=truncate_line(fields.get("role")),
                earlier_names=tuple(filter(None, map(truncate_line, earlier_names))),
                is_retired=bool(_RETIRED_STATUS.search(truncate_line(fields.get("status")) or "")),
                created_at=parse_timestamp(_get_first_value(fields, _TIMESTAMP_KEYS)),
                retired_at=parse_timestamp(fields.get("retiredat")),
            )


def _list_items(collection: object) -> list[tuple[str | None, Any]]:
    """Return the (key, value) pairs of a JSON object, or (None, item) pairs of a list."""
    if isinstance(collection, dict):
        return [(truncate_line(key), item) for key, item in collection.items()]
    return [(None, item) for item in collection] if isinstance(collection, list) else []


def _normalize_fields(item: object) -> dict[str, Any]:
    """Return the fields of the JSON object `item` by normalized key, so that snake_case and camelCase both match."""
    return {normalize_name(key): value for key, value in item.items()} if isinstance(item, dict) else {}


def _get_first_value(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    """Return the value of the first of `keys` that is neither missing, null nor an empty string."""
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)
