"""Parses the Core Reporting API's filter text: `;` is AND, and `,` is OR, which has higher precedence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from webfunnel.filters.errors import FilterError, quote_excerpt
from webfunnel.filters.syntax import Group, SyntaxNode, Term, validate_condition_count

_MATCH_TYPE_BY_OPERATOR = {
    "==": "equals",
    "=@": "contains",
    "=~": "regex",
    "<>": "between",
    ">=": "at_least",
    "<=": "at_most",
    ">": "greater_than",
    "<": "less_than",
}
_NEGATED_OPERATORS = {"!=": "==", "!@": "=@", "!~": "=~"}
_OPERATOR = "|".join([*_NEGATED_OPERATORS, *_MATCH_TYPE_BY_OPERATOR])

_TOKEN = re.compile(r"(?P<text>(?:\\.?|[^\\,;])*)(?P<separator>[,;]?)", re.DOTALL)
_TERM = re.compile(rf"(?P<name>[^\s=!<>@~]+)(?P<whitespace>\s*)(?P<operator>{_OPERATOR})(?P<value>.*)", re.DOTALL)
# Any other backslash is preserved, because regexes use backslashes.
_ESCAPE = re.compile(r"\\([\\,;])")
_ENCODED_OPERATOR = re.compile(r"(?:^|[,;])(?:[\w:]|%3A)+(?:%3[CDE]|%21|!%(?:3D|40|7E))", re.IGNORECASE)
_SECOND_CONDITION = re.compile(r"(?:\s|&&|\|\|)[\w:]+\s*[=!][=@~]")

_LITERAL_VALUE_HINT = "To match this exact value, write the condition as a tree: {field: ..., equals: ...}."


@dataclass(frozen=True)
class _Token:
    """The text of one condition, and the separator before it."""

    location: str
    separator: str
    text: str


def parse_text(text: str, path: str = "") -> SyntaxNode:
    """Return the syntax tree of `text`. If `text` is a leaf of a tree, `path` locates it in error messages."""
    location_template = f"{path}, character {{}}" if path else "character {}"
    # A page path may contain a literal %20, so only an encoded operator shows that the text is percent-encoded.
    if "=" not in text and _ENCODED_OPERATOR.search(text):
        text = _decode_percent_encoding(text, location_template)
        location_template += " after decoding"
    or_groups: list[list[SyntaxNode]] = []
    for condition_count, token in enumerate(_tokenize_text(text, location_template), start=1):
        validate_condition_count(condition_count, token.location)
        if token.separator != ",":
            or_groups.append([])
        or_groups[-1].append(_parse_condition(token))
    return Group("and", tuple(Group("or", tuple(operands)) for operands in or_groups))


def _decode_percent_encoding(text: str, location_template: str) -> str:
    if "+" in text:
        raise FilterError.from_location(
            location_template.format(text.index("+") + 1),
            "+ is ambiguous in percent-encoded text: it can be a space or a plus sign",
            "Write %20 or %2B.",
        )
    try:
        return unquote(text, errors="strict")
    except UnicodeError:
        raise FilterError.from_location(
            location_template.format(text.index("%") + 1),
            "the percent-encoded bytes are not UTF-8",
            "Write the filter without percent-encoding.",
        ) from None


def _tokenize_text(text: str, location_template: str) -> Iterator[_Token]:
    separator = ""
    for match in _TOKEN.finditer(text):
        token_text = match["text"].lstrip()
        position = match.end("text") - len(token_text) + 1
        # Trailing whitespace is part of the value, unless it ends a line or whitespace also follows the separator.
        if text[match.end() : match.end() + 1].isspace() or "\n" in token_text[len(token_text.rstrip()) :]:
            token_text = token_text.rstrip()
        yield _Token(location_template.format(position), separator, token_text)
        separator = match["separator"]
        if not separator:
            return


def _parse_condition(token: _Token) -> SyntaxNode:
    match = _TERM.fullmatch(token.text)
    if not match:
        raise _build_syntax_error(token)
    field_name, operator, value = match["name"], match["operator"], _ESCAPE.sub(r"\1", match["value"])
    match_type = _MATCH_TYPE_BY_OPERATOR[_NEGATED_OPERATORS.get(operator, operator)]
    if match["whitespace"]:
        value = value.strip()
    _validate_term(token.location, field_name, operator, value)
    if match_type == "equals":
        _validate_exact_value(token.location, field_name, operator, value)
    values = _split_bounds(token.location, value) if match_type == "between" else (value,)
    term = Term(token.location, field_name, match_type, values)
    return Group("not", (term,)) if operator in _NEGATED_OPERATORS else term


def _build_syntax_error(token: _Token) -> FilterError:
    if not token.text:
        return FilterError.from_location(
            token.location,
            "a condition is missing",
            "Remove the extra ; or , or add the condition. To match all visitors, leave the whole filter blank.",
        )
    hint = "Write a field, an operator (== != =@ !@ =~ !~ > < >= <=) and a value: eventName==sign_up."
    if token.separator:
        hint += f' If the preceding "{token.separator}" is part of a value, write \\{token.separator} instead.'
    return FilterError.from_location(token.location, f"{quote_excerpt(token.text)} is not a condition", hint)


def _validate_term(location: str, field_name: str, operator: str, value: str) -> None:
    if "::" in field_name:
        raise FilterError.from_location(
            location,
            f"{quote_excerpt(field_name)} uses segment syntax, which GA4 reports do not support",
            "To filter individual events instead, remove everything up to the last ::.",
        )
    if not value:
        raise FilterError.from_location(
            location,
            f"{quote_excerpt(field_name + operator)} has no value",
            "Add a value. To match a missing value, write the tree {field: ..., empty: true}.",
        )
    if second_condition := _SECOND_CONDITION.search(value):
        raise FilterError.from_location(
            location,
            f"{quote_excerpt(second_condition[0].strip())} starts a second condition, "
            "but would be parsed as part of the value",
            f"Join conditions with ; for AND and , for OR. {_LITERAL_VALUE_HINT}",
        )


def _validate_exact_value(location: str, field_name: str, operator: str, value: str) -> None:
    """Raise `FilterError` for a likely typo, which would be valid syntax but match nothing."""
    if value[0] in "~=" or operator + value[0] == "!=@":
        suggestion = field_name + operator[0] + value
        raise FilterError.from_location(
            location,
            f"{operator} would compare with the literal text {quote_excerpt(value)}",
            f"Did you mean {quote_excerpt(suggestion)}? {_LITERAL_VALUE_HINT}",
        )
    if value != value.strip():
        raise FilterError.from_location(
            location,
            f"the value {quote_excerpt(value)} begins or ends with a space",
            f"Remove the space. {_LITERAL_VALUE_HINT}",
        )
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        raise FilterError.from_location(
            location,
            f"the quotes around {quote_excerpt(value[1:-1])} would be parsed as part of the value",
            f"Remove the quotes. {_LITERAL_VALUE_HINT}",
        )


def _split_bounds(location: str, value: str) -> tuple[str, ...]:
    if value.count("_") != 1:
        raise FilterError.from_location(
            location,
            f"<> means between and requires two numbers, not {quote_excerpt(value)}",
            "Write the bounds as 10_50. For not equal, write !=.",
        )
    return tuple(value.split("_"))
