"""The types of parsed Markdown, as the page receives it."""

from typing import NotRequired, TypedDict


class Element(TypedDict):
    """One node of parsed Markdown. `tag` is the name of an HTML element.

    Only a link has a `target`, its URL. Only an ordered list has a `start`, its first number.
    """

    tag: str
    children: list[Element | str]
    target: NotRequired[str]
    start: NotRequired[int]


Markdown = list[Element | str]
