"""Parse GAQL: a whole query, or one field, filter or sort key of basic mode."""

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from webfunnel.ads.selection import (
    BareWord,
    Condition,
    QuerySyntaxError,
    SelectedField,
    Selection,
    SortKey,
    build_feature_error,
    parse_limit,
    validate_query_length,
)

Node = TypeVar("Node")
NAME = r"[A-Za-z_][A-Za-z0-9_.]*"
NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# An unterminated string consumes the remaining text, which keeps tokenizing linear.
TOKEN = re.compile(rf"""{STRING}|['"].*|{NUMBER}(?![A-Za-z_])|{NAME}|[<>!]=|<>|\S""", re.DOTALL)
COMPARISON_OPERATORS = ("=", "!=", "<>", ">", ">=", "<", "<=")
SCALAR_OPERATORS = (*COMPARISON_OPERATORS, "DURING", "LIKE", "NOT LIKE", "REGEXP_MATCH", "NOT REGEXP_MATCH")
LIST_OPERATORS = ("IN", "NOT IN", "CONTAINS ANY", "CONTAINS ALL", "CONTAINS NONE")
UNARY_OPERATORS = ("IS NULL", "IS NOT NULL")
KEYWORDS = {"SELECT", "FROM", "WHERE", "AND", "ORDER", "LIMIT", "PARAMETERS"}
# The key of `UNSUPPORTED_FEATURES`, by SQL keyword.
UNSUPPORTED_KEYWORDS = {
    "OR": "OR",
    **dict.fromkeys(["JOIN", "UNION"], "JOIN"),
    **dict.fromkeys(["GROUP", "HAVING", "DISTINCT"], "GROUP"),
}


def parse_gaql(text: str) -> Selection:
    """Return the syntax tree of a GAQL query."""
    return parse_fragment(text, GaqlParser.parse_query)


def parse_fragment(text: str, rule: Callable[["GaqlParser"], Node]) -> Node:
    """Return the result of one grammar `rule`, which must consume all of `text`."""
    parser = GaqlParser(text)
    node = rule(parser)
    parser.expect_end()
    return node


class GaqlParser:
    """A recursive descent parser. Each `parse_*` method consumes the tokens of one grammar rule."""

    def __init__(self, text: str) -> None:
        validate_query_length(text)
        self._tokens: list[str] = TOKEN.findall(text)
        self._index = 0

    def parse_query(self) -> Selection:
        """Return a whole SELECT statement."""
        self._expect_phrase("SELECT")
        fields = self._parse_list(self.parse_field)
        self._expect_phrase("FROM")
        return Selection(
            resource=self._parse_name("a resource"),
            fields=fields,
            conditions=self.parse_conditions() if self._accept_phrase("WHERE") else (),
            order=self._parse_list(self.parse_sort_key) if self._accept_phrase("ORDER BY") else (),
            limit=parse_limit(self._expect_token(NUMBER, "a number")) if self._accept_phrase("LIMIT") else None,
            parameters=self._parse_list(self._parse_parameter) if self._accept_phrase("PARAMETERS") else (),
        )

    def parse_field(self) -> SelectedField:
        """Return `*`, or a field with an optional alias."""
        if self._accept_phrase("*"):
            return SelectedField("*")
        name = self._parse_name("a field")
        return SelectedField(name, self._parse_name("a column name") if self._accept_phrase("AS") else None)

    def parse_conditions(self) -> tuple[Condition, ...]:
        """Return conditions that are separated by AND."""
        return self._parse_list(self._parse_condition, "AND")

    def parse_sort_key(self) -> SortKey:
        """Return a field with an optional ASC or DESC."""
        return SortKey(self._parse_name("a field"), not self._accept_phrase("ASC") and self._accept_phrase("DESC"))

    def expect_end(self) -> None:
        """Raise if anything but a semicolon remains."""
        self._accept_phrase(";")
        if self._next_token:
            self._raise_syntax_error("the end")

    @property
    def _next_token(self) -> str:
        return self._tokens[self._index] if self._index < len(self._tokens) else ""

    def _parse_condition(self) -> Condition:
        name = self._parse_name("a field")
        if self._accept_phrase("BETWEEN"):
            lower_bound = self._parse_value()
            self._expect_phrase("AND")
            return Condition(name, "BETWEEN", (lower_bound, self._parse_value()))
        if operator := self._accept_operator(SCALAR_OPERATORS):
            return Condition(name, operator.replace("<>", "!="), (self._parse_value(),))
        if operator := self._accept_operator(LIST_OPERATORS):
            self._expect_phrase("(")
            values = self._parse_list(self._parse_value)
            self._expect_phrase(")")
            return Condition(name, operator, values)
        return Condition(name, self._accept_operator(UNARY_OPERATORS) or self._raise_syntax_error("an operator"))

    def _parse_parameter(self) -> tuple[str, str]:
        name = self._expect_token("[A-Za-z_]+", "a parameter")
        self._expect_phrase("=")
        return name, self._expect_token("(?i)true|false", "true or false").lower()

    def _parse_value(self) -> str:
        token = self._next_token
        if re.fullmatch(NAME, token) and "." not in token and token.upper() != "NULL":
            return BareWord(self._parse_name("a value"))
        self._expect_token(f"(?s){STRING}|{NUMBER}", "a value")
        # Any other backslash is literal, so that regular expressions need no double escapes.
        return re.sub(r"""\\(['"\\])""", r"\1", token[1:-1]) if token[0] in "'\"" else token

    def _parse_name(self, expected: str) -> str:
        if self._next_token.upper() in KEYWORDS | UNSUPPORTED_KEYWORDS.keys():
            self._raise_syntax_error(expected)
        return self._expect_token(NAME, expected)

    def _parse_list(self, parse_item: Callable[[], Node], separator: str = ",") -> tuple[Node, ...]:
        items = [parse_item()]
        while self._accept_phrase(separator):
            items.append(parse_item())
        return tuple(items)

    def _accept_phrase(self, phrase: str) -> bool:
        """Consume the words of `phrase` if they are next, and return whether they were."""
        words = phrase.split()
        if [token.upper() for token in self._tokens[self._index : self._index + len(words)]] != words:
            return False
        self._index += len(words)
        return True

    def _accept_operator(self, operators: tuple[str, ...]) -> str | None:
        return next(filter(self._accept_phrase, operators), None)

    def _expect_phrase(self, phrase: str) -> None:
        if not self._accept_phrase(phrase):
            self._raise_syntax_error(phrase)

    def _expect_token(self, pattern: str, expected: str) -> str:
        if not re.fullmatch(pattern, token := self._next_token):
            self._raise_syntax_error(expected)
        self._index += 1
        return token

    def _raise_syntax_error(self, expected: str) -> NoReturn:
        if feature := UNSUPPORTED_KEYWORDS.get(self._next_token.upper()):
            raise build_feature_error(feature)
        preceding_text = " ".join(self._tokens[max(0, self._index - 3) : self._index])[-60:]
        location = f", after {preceding_text!r}" if preceding_text else ""
        actual = repr(self._next_token[:40]) if self._next_token else "nothing"
        raise QuerySyntaxError(
            f"The query has {actual} where {expected} should be{location}.",
            "Write SELECT fields FROM resource, then any of WHERE, ORDER BY and LIMIT. "
            "A condition is a field, an operator and a value, with text and dates in quotes.",
        )
