"""Parse YAML that people type: every scalar stays text, and errors never quote the file."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from webfunnel.problems import Problem

COMPARISON = re.compile(r"=|![~@]")
ATTACHED_COMMENT = re.compile(r" +#[^\s\0][^\r\n\0]*")


class TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that `08` and `no` mean what was typed, and rejects a duplicate key."""

    truncatable_value = COMPARISON
    """Matches the unquoted values after which ` #text` is more likely the rest of the value than a comment."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> str:
        value, end = super().construct_scalar(node), node.end_mark
        is_truncatable = node.style is None and self.truncatable_value.search(value)
        if is_truncatable and (comment := ATTACHED_COMMENT.match(end.buffer, end.pointer)):
            return _TruncatedValue(f"{value}{comment[0]}")
        return value


class _TruncatedValue(str):
    """An unquoted filter, with the rest of its line, which YAML reads as a comment: `pageTitle==Order #1`."""


def find_truncated_values(values: Mapping[str, Any]) -> dict[str, list[Problem]]:
    """Return an error for each value whose end YAML has read as a comment, by top-level key."""

    def iter_values(value: object) -> Iterator[object]:
        if isinstance(value, dict | list):
            for child in value.values() if isinstance(value, dict) else value:
                yield from iter_values(child)
        else:
            yield value

    hint = "Put the value in double quotes or, if that is a comment, add a space after the #."
    return {
        key: [Problem(f"In {key}, YAML reads the end of {text!r} as a comment.", hint)]
        for key, section in values.items()
        for text in iter_values(section)
        if isinstance(text, _TruncatedValue)
    }


def parse_yaml(content: bytes, loader: type[TextLoader] = TextLoader) -> Any:
    """Return the document, in which every scalar is text, or None if it is empty."""
    try:
        return yaml.load(content, loader)
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line, and so any password that was pasted there.
        marks = {error.context: error.context_mark, error.problem: error.problem_mark}
        reasons = [f"{text} (line {mark.line + 1}, column {mark.column + 1})" for text, mark in marks.items() if mark]
        raise Problem(f"The file is not valid YAML: {', '.join(reasons)}.", "Fix that line.") from None
    except yaml.YAMLError as error:
        raise Problem(f"The file is not valid YAML: {' '.join(str(error).split())}", "Save it as UTF-8.") from None
