"""Resolves which team member a run is. A wrong name is worse than a generic one."""

import re
from collections.abc import Iterator

from msgspec import Struct

from avatar_bridge.common.ids import InstanceId
from avatar_bridge.common.text import normalize_name
from avatar_bridge.copilot.tools import is_general_purpose, is_placeholder_name
from avatar_bridge.schema.enums import NameSource
from avatar_bridge.squad.roster import AgentOrigin, Member, Roster

AgentLabels = tuple[str, ...]  # the names of the agent in a `subagent.selected` event, the display name first

_SHORT_ID_LENGTH = 8
_TRAILING_NUMBER = re.compile(r"(?<=[^\s_#-])[\s_#-]+\d+$|(?<=\D)\d+$")
_DESCRIPTION_PREFIX = re.compile(
    r"(?:\W*\[(?P<tag>[^\]]{1,80})\]\s*[:\-–—]?|(?P<name>[^:：(]{1,80}?)(?:\([^()]*\))?[\s*_]*(?:[:：—–]|\s-+\s))"
    r"[\s*]*(?P<task>.*)"
)
_PROMPT_OPENING = re.compile(r"[\W_]{0,200}you(?:\s+are|['’]re)\s+([^\n]{1,80})", re.IGNORECASE)
_END_OF_NAME = re.compile(r"[,.;:!(—–，。、]|\s-+\s|\*\*(?!['’\w])|\s(?:the|on this project)\b|(?<!\s)\s*$")
_ARTICLE = re.compile(r"^the\s+", re.IGNORECASE)
_WORD = re.compile(r"[^\s_./:-]+")

_REASON_TEMPLATES: frozendict[NameSource, str] = frozendict(
    {
        "own-name": "Rule 1: {source_field} “{evidence}” is this member's own name",
        "alias": "Rule 2: {source_field} “{evidence}” is an alias of this member",
        "leading-words": "Rule 3: {source_field} “{evidence}” begins with this member's name, under the coordinator",
        "label": "Rule 4: nothing names a member, so {source_field} is shown",
        "placeholder": "Rule 4: nothing names a member, so Copilot's placeholder is shown",
        "instance-id": "Rule 4: Copilot sent no label, so the run's id is shown",
    }
)
_REASON_SUFFIXES: frozendict[AgentOrigin, str] = frozendict(
    {
        "team": "",
        "revision": "; the member is in team.md on the session's branch, but not in this checkout",
        "charter": "; the member has a charter, but no row in team.md",
        "personal": "; it is one of your personal agents",
    }
)


class NamingInputs(Struct, frozen=True):
    """The values from which a run's name is derived. They are captured when it starts."""

    agent_type: str | None = None
    display_name: str | None = None  # Copilot's label
    spawn_name: str | None = None  # the `name` argument of the spawn call
    description: str | None = None
    prompt_opening: str | None = None  # the text after "You are"
    selection_hint: AgentLabels = ()
    main_agent_labels: AgentLabels = ()  # at the time of the spawn call
    started_at: float | None = None

    @property
    def custom_agent(self) -> str | None:
        """`agent_type`, unless that is one of Copilot's built-in types."""
        return None if self.agent_type is None or is_placeholder_name(self.agent_type) else self.agent_type


class ResolvedName(Struct, frozen=True):
    """A run's name, and the rule that produced it."""

    member: Member | None
    display_name: str
    identity_key: str | None  # shared by the runs of one agent; None if the name identifies no agent
    task: str | None  # the description, without a prefix that names the member
    source: NameSource
    source_field: str = ""  # which input matched, in words
    evidence: str = ""  # the value of that input

    @property
    def reason(self) -> str:
        """A sentence that explains the name to the user."""
        suffix = _REASON_SUFFIXES[self.member.origin] if self.member else ""
        return _REASON_TEMPLATES[self.source].format(source_field=self.source_field, evidence=self.evidence) + suffix


def extract_prompt_opening(prompt: str | None) -> str | None:
    """Return the text after "You are" if `prompt` begins with those words, else None."""
    return match[1] if prompt and (match := _PROMPT_OPENING.match(prompt)) else None


def resolve_run_name(inputs: NamingInputs, instance_id: InstanceId, roster: Roster) -> ResolvedName:
    """Return the name of the run with `inputs`: the first match in `roster`, or else a label or `instance_id`."""
    prefix, task = _split_description(inputs.description)
    for source, source_field, evidence, member in _look_up_members(inputs, prefix, roster):
        if member and not is_placeholder_name(evidence):
            is_prefix_member_name = prefix and member in (
                roster.find_by_name(prefix, inputs.started_at),
                roster.find_by_alias(prefix),
                roster.find_unlisted_by_name(prefix, member.origin),
                roster.find_unlisted_by_alias(prefix),
            )
            task = task if is_prefix_member_name else inputs.description
            return ResolvedName(member, member.name, member.identity_key, task, source, source_field, evidence)
    return _resolve_label(inputs, instance_id)


def needs_unlisted_lookup(inputs: NamingInputs, resolved_name: ResolvedName) -> bool:
    """Return whether an unlisted agent names the run with `inputs`, or could name it better than `resolved_name`."""
    if resolved_name.member:
        return resolved_name.source != "own-name" or resolved_name.member.origin != "team"
    return resolved_name.source == "label" or bool(inputs.prompt_opening or _split_description(inputs.description)[0])


def _resolve_label(inputs: NamingInputs, instance_id: InstanceId) -> ResolvedName:
    """Return the name of a run that is no member."""
    labels = (
        ("the custom agent's label", inputs.custom_agent and (inputs.display_name or inputs.custom_agent)),
        ("the custom agent's label", inputs.custom_agent),
        ("the spawn's name", inputs.spawn_name),
        ("Copilot's display name", inputs.display_name),
        ("the selected agent", next(iter(inputs.selection_hint), None)),
    )
    for source_field, label in labels:
        if label and not is_placeholder_name(label):
            normalized_label = normalize_name(label)
            identity_key = f"label:{normalized_label}" if normalized_label and label != instance_id else None
            return ResolvedName(None, label, identity_key, inputs.description, "label", source_field)
    if placeholder := inputs.spawn_name or inputs.display_name or inputs.agent_type:
        return ResolvedName(None, placeholder, None, inputs.description, "placeholder")
    return ResolvedName(None, instance_id[:_SHORT_ID_LENGTH], None, inputs.description, "instance-id")


def _look_up_members(
    inputs: NamingInputs, prefix: str | None, roster: Roster
) -> Iterator[tuple[NameSource, str, str, Member | None]]:
    """Yield the rule, source field, text and result of each lookup in `roster`, in order of precedence."""
    is_under_coordinator = any(map(roster.is_coordinator, inputs.main_agent_labels))
    is_general = is_general_purpose(inputs.agent_type)
    # In "Data: find loaders" on an explorer, the prefix is a topic, unless the coordinator's conventions apply.
    if not (is_general or inputs.custom_agent or is_under_coordinator):
        prefix = None

    for source_field, text in _iterate_candidates(inputs, prefix, inputs.prompt_opening):
        yield "own-name", source_field, text, roster.find_by_name(text, inputs.started_at)
    unlisted_candidates = list(_iterate_candidates(inputs, prefix, inputs.prompt_opening)) if roster.unlisted else []
    for source_field, text in unlisted_candidates:
        yield "own-name", source_field, text, roster.find_unlisted_by_name(text, "revision", "personal")
    for source_field, text in _iterate_candidates(inputs, None, None):
        member = roster.find_unlisted_by_alias(text) or roster.find_by_alias(text, inputs.started_at)
        yield "alias", source_field, text, member
    # A charter without a row may be obsolete, so it ranks below every alias.
    for source_field, text in unlisted_candidates:
        yield "own-name", source_field, text, roster.find_unlisted_by_name(text, "charter")
    if inputs.spawn_name and is_general and is_under_coordinator:
        for word in reversed(list(_WORD.finditer(inputs.spawn_name))):
            text = inputs.spawn_name[: word.end()]
            if not is_placeholder_name(text):
                member = roster.find_by_name(text, inputs.started_at) or roster.find_unlisted_by_name(text, "revision")
                yield "leading-words", "the spawn's name", inputs.spawn_name, member


def _iterate_candidates(inputs: NamingInputs, prefix: str | None, opening: str | None) -> Iterator[tuple[str, str]]:
    """Yield each source field with a text that may be a name, in order of precedence."""
    if inputs.custom_agent:
        yield "the custom agent's name", inputs.custom_agent
    if inputs.spawn_name:
        yield "the spawn's name", inputs.spawn_name
        yield "the spawn's name", _TRAILING_NUMBER.sub("", inputs.spawn_name)
    if prefix:
        yield "the description's prefix", prefix
    if opening:
        # A name may contain a period ("Dr. Watson"), so try every possible end, the longest first.
        for end in reversed(list(_END_OF_NAME.finditer(opening))):
            name = opening[: end.start()].strip("*_` ")
            yield "the prompt's opening", name
            yield "the prompt's opening", _ARTICLE.sub("", name)
    if inputs.display_name:
        yield "Copilot's display name", inputs.display_name
    for label in inputs.selection_hint:
        yield "the selected agent", label


def _split_description(description: str | None) -> tuple[str | None, str | None]:
    """Split a `description` such as "Aouda: Build it" into its prefix, or None, and the task."""
    if description and (match := _DESCRIPTION_PREFIX.match(description)):
        return (match["tag"] or match["name"]).strip(), match["task"] or None
    return None, description
