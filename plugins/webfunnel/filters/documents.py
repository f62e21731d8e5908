"""Loads JSON or YAML text as mappings, lists and strings.

Numbers and YAML scalars are not converted, so `no` and `010` stay strings. Syntax that a standard loader would
silently drop, join or expand is rejected.
"""

import json
import re
from collections.abc import Iterable, Iterator

import yaml

from webfunnel.filters.errors import FilterError, quote_excerpt
from webfunnel.filters.syntax import MAX_NESTING, build_nesting_error

_YAML_COMMENT = re.compile(r"[ \t]+#")
_COMMA_WITHOUT_SPACE = re.compile(r",\S")
_YAML_NULLS = {"", "~", "null", "Null", "NULL"}
# A group takes two YAML levels (a mapping and a list), and so does the innermost leaf.
_MAX_YAML_DEPTH = 2 * (MAX_NESTING + 1)


def load_document(text: str) -> object:
    """Return the data in the JSON or YAML `text`. Raise `FilterError` if the text is malformed or ambiguous."""
    # PyYAML cannot load all JSON: it rejects tabs, and does not combine escaped surrogate pairs.
    try:
        return json.loads(text, object_pairs_hook=_build_json_mapping, parse_int=str, parse_float=str)
    except json.JSONDecodeError:
        return _load_yaml(text)
    except RecursionError:
        raise build_nesting_error("character 1") from None


def _build_json_mapping(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    mapping: dict[str, object] = {}
    for key, value in pairs:
        if key in mapping:
            raise _build_duplicate_key_error(key, f"the key {quote_excerpt(key)}")
        mapping[key] = value
    return mapping


def _load_yaml(text: str) -> object:
    try:
        documents = _YamlReader(text).read_documents()
    except yaml.MarkedYAMLError as error:
        position = error.problem_mark.index + 1 if error.problem_mark else 1
        raise _build_syntax_error(position, str(error.problem)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise _build_syntax_error(1, "invalid character or escape sequence") from None
    if len(documents) != 1:
        raise FilterError.from_location(
            "character 1",
            f"the text contains {len(documents)} YAML documents",
            "Write exactly one document. To match all visitors, leave the whole filter blank.",
        )
    return documents[0]


class _YamlReader:
    """Builds data from the parser's events, so that nothing is converted, merged or expanded."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[yaml.Event] = yaml.parse(text, yaml.BaseLoader)

    def read_documents(self) -> list[object]:
        """Return the data of every document in the text."""
        return [self._read_node(event, 1) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _read_node(self, event: yaml.Event, depth: int) -> object:
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            raise FilterError.from_location(
                _format_location(event),
                "YAML anchors, aliases and tags are not allowed",
                "Write the filter in full, and quote a value that begins with &, * or !.",
            )
        if isinstance(event, yaml.ScalarEvent):
            return self._read_scalar(event)
        if depth > _MAX_YAML_DEPTH:
            raise build_nesting_error(_format_location(event))
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._read_node(item_event, depth + 1) for item_event in self._iter_child_events()]
        mapping: dict[str, object] = {}
        for key_event in self._iter_child_events():
            key = str(self._read_node(key_event, depth + 1))
            if key in mapping:
                raise _build_duplicate_key_error(key, _format_location(key_event))
            mapping[key] = self._read_node(next(self._events), depth + 1)
        return mapping

    def _iter_child_events(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _read_scalar(self, event: yaml.ScalarEvent) -> str | None:
        if event.style:
            return event.value
        if reason := self._detect_ambiguity(event):
            raise FilterError.from_location(
                _format_location(event), reason, "Put the whole value in quotes, on one line."
            )
        return None if event.value in _YAML_NULLS else event.value

    def _detect_ambiguity(self, event: yaml.ScalarEvent) -> str | None:
        """Return the reason why an unquoted scalar is ambiguous, or None if it is not."""
        assert event.start_mark
        assert event.end_mark
        excerpt, end_index = quote_excerpt(event.value), event.end_mark.index
        if _YAML_COMMENT.match(self._text, end_index):
            return f"YAML would drop the # after {excerpt} and the rest of the line as a comment"
        if event.start_mark.line != event.end_mark.line:
            return f"YAML would join several lines into {excerpt}"
        if _COMMA_WITHOUT_SPACE.match(self._text, end_index) and not set(event.value).isdisjoint("=!<>"):
            return f"the comma after {excerpt} could be the filter's OR operator or a YAML item separator"
        return None


def _format_location(event: yaml.Event) -> str:
    return f"character {event.start_mark.index + 1 if event.start_mark else 1}"


def _build_syntax_error(position: int, reason: str) -> FilterError:
    return FilterError.from_location(
        f"character {position}",
        f"the text is neither JSON nor YAML ({reason})",
        "Check the brackets and the indentation, and put patterns in single quotes.",
    )


def _build_duplicate_key_error(key: str, location: str) -> FilterError:
    return FilterError.from_location(
        location,
        f"the key {quote_excerpt(key)} occurs twice in one mapping",
        'Move the duplicates into separate items of an "and" list.',
    )
