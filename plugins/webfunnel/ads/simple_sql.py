"""Parse the subset of SQL SELECT that Matillion's AdWords Query component accepted."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import sqlglot
from sqlglot import Token, TokenType, exp

from webfunnel.ads.selection import (
    BareWord,
    Condition,
    QuerySyntaxError,
    SelectedField,
    Selection,
    SortKey,
    build_feature_error,
    parse_limit,
)
from webfunnel.problems import Problem

DIALECT = sqlglot.Dialect.get_or_raise("sqlite")  # supports both [bracketed identifiers] and LIMIT
MAX_DEPTH = 8
DEPTH_CHANGES = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
# The key of `UNSUPPORTED_FEATURES`, by token type.
UNSUPPORTED_TOKENS = {
    TokenType.OR: "OR",
    **dict.fromkeys([TokenType.JOIN, TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT], "JOIN"),
    **dict.fromkeys([TokenType.GROUP_BY, TokenType.HAVING, TokenType.DISTINCT], "GROUP"),
}
OPERATORS = {exp.EQ: "=", exp.NEQ: "!=", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=", exp.Like: "LIKE"}
NEGATED_OPERATORS = {"=": "!=", "LIKE": "NOT LIKE", "IN": "NOT IN", "IS NULL": "IS NOT NULL"}
NEGATED_OPERATORS |= {negative: positive for positive, negative in NEGATED_OPERATORS.items()}
ALLOWED_SYMBOLS = {*"*,.;()-=<>", "<=", ">=", "<>", "!=", "=="}
EXPRESSION_HINT = "A query only names fields and compares them with values. Calculate in the warehouse."
SYNTAX_HINT = "Write SELECT fields FROM report, then any of WHERE, ORDER BY and LIMIT."


def parse_sql(text: str) -> Selection:
    """Return the syntax tree of a SQL query."""
    try:
        tokens = DIALECT.tokenize(text)
        _validate_tokens(tokens)
        select: Any = DIALECT.parser().parse(tokens, text)[0]
        _validate_aliases(select, tokens)
        return _convert_select(select)
    except sqlglot.ParseError as error:
        locations = (f" at {detail['highlight'][:40]!r}, on line {detail['line']}" for detail in error.errors)
        raise QuerySyntaxError(f"The query cannot be parsed{next(locations, '')}.", SYNTAX_HINT) from None
    except sqlglot.TokenError:
        raise QuerySyntaxError("The query has a quote, bracket or comment that is not closed.", "Close it.") from None
    except (RecursionError, ValueError):  # SQLGlot raises these for some invalid input
        raise QuerySyntaxError("The query cannot be parsed.", SYNTAX_HINT) from None


def _validate_tokens(tokens: Sequence[Token]) -> None:
    """Reject unsupported syntax before parsing, which is slow on deeply nested input."""
    token_types = [token.token_type for token in tokens]
    if feature := next(filter(None, map(UNSUPPORTED_TOKENS.get, token_types)), None):
        raise build_feature_error(feature)
    has_several_statements = TokenType.SEMICOLON in token_types[:-1]
    if token_types.count(TokenType.SELECT) > 1 and not has_several_statements:
        raise build_feature_error("JOIN")
    if token_types[:1] != [TokenType.SELECT] or has_several_statements:
        raise QuerySyntaxError("The query is not one SELECT.", SYNTAX_HINT)
    for token in tokens:
        is_quoted = token.token_type in (TokenType.STRING, TokenType.IDENTIFIER)
        is_symbol = token.text and not token.text[0].isalnum() and token.text[0] != "_"
        if is_symbol and not is_quoted and token.text not in ALLOWED_SYMBOLS:
            raise QuerySyntaxError(f"Google Ads cannot run {token.text[:40]!r}.", EXPRESSION_HINT)
    if max(accumulate(DEPTH_CHANGES.get(token_type, 0) for token_type in token_types)) > MAX_DEPTH:
        raise Problem(
            f"The query has parentheses more than {MAX_DEPTH} deep.",
            "Remove them: conditions that are combined with AND need none.",
        )


def _validate_aliases(select: Any, tokens: Sequence[Token]) -> None:
    """Reject an alias without AS: `Impressions Clicks` would store the impressions in a column named clicks."""
    alias_offsets = {token.start for previous, token in pairwise(tokens) if previous.token_type is TokenType.ALIAS}
    for node in select.expressions:
        if isinstance(node, exp.Alias) and node.args["alias"].meta.get("start") not in alias_offsets:
            raise Problem(f"The query lacks a comma before {node.alias[:40]!r}.", "Add one, or AS to name a column.")


def _convert_select(select: Any) -> Selection:
    if select.args.get("joins"):
        raise build_feature_error("JOIN")
    if select.find(exp.AggFunc, exp.Window):
        raise build_feature_error("GROUP")
    table = select.args.get("from_") and select.args["from_"].this
    if not (isinstance(select, exp.Select) and isinstance(table, exp.Table) and select.expressions):
        raise QuerySyntaxError("The query names no fields, or no report.", SYNTAX_HINT)
    _validate_args(select, "expressions", "from_", "where", "order", "limit")
    _validate_args(table, "this", "db", "catalog", "alias")
    for column in select.find_all(exp.Column):
        # In campaign.name the qualifier is part of the field's name. In c.Clicks it refers to the table.
        is_legacy_report = column.table == table.name and not table.name.islower()
        if is_legacy_report or column.table.casefold() == table.alias.casefold():
            column.set("table", None)
    where, order, limit = (select.args.get(clause) for clause in ("where", "order", "limit"))
    return Selection(
        resource=table.name,
        fields=tuple(map(_convert_field, select.expressions)),
        conditions=tuple(map(_convert_condition, _split_conjunction(where.this))) if where else (),
        order=tuple(map(_convert_sort_key, order.expressions)) if order else (),
        limit=_convert_limit(limit) if limit else None,
    )


def _convert_field(node: Any) -> SelectedField:
    if isinstance(node, exp.Star):
        _validate_args(node)
        return SelectedField("*")
    if isinstance(node, exp.Alias):
        return SelectedField(_convert_name(node.this), node.alias)
    return SelectedField(_convert_name(node))


def _convert_sort_key(node: Any) -> SortKey:
    return SortKey(_convert_name(node.this), bool(node.args.get("desc")))


def _convert_limit(node: Any) -> int:
    _validate_args(node, "expression")
    return parse_limit(_convert_value(node.expression))


def _split_conjunction(node: Any) -> list[Any]:
    """Return the operands of nested ANDs, in order. Iterative, because a long chain exceeds the recursion limit."""
    operands, stack = [], [node]
    while stack:
        if isinstance(node := stack.pop().unnest(), exp.And):
            stack += [node.expression, node.this]
        else:
            operands.append(node)
    return operands


def _convert_condition(node: Any) -> Condition:
    if isinstance(node, exp.Not):
        return _negate_condition(_convert_condition(node.this.unnest()), node)
    if isinstance(node, exp.Between):
        _validate_args(node, "this", "low", "high")
        name = _convert_name(node.this)
        return Condition(name, "BETWEEN", (_convert_value(node.args["low"]), _convert_value(node.args["high"])))
    if isinstance(node, exp.In) and node.expressions:
        condition = Condition(_convert_name(node.this), "IN", tuple(map(_convert_value, node.expressions)))
    elif isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
        condition = Condition(_convert_name(node.this), "IS NULL")
    elif operator := OPERATORS.get(type(node)):
        condition = Condition(_convert_name(node.this), operator, (_convert_value(node.expression),))
    else:
        raise _build_node_error(node, "Compare a field with a value.")
    return _negate_condition(condition, node) if node.args.get("negate") else condition


def _negate_condition(condition: Condition, node: Any) -> Condition:
    if condition.operator not in NEGATED_OPERATORS:
        raise _build_node_error(node, "NOT is supported with =, IN, LIKE and IS NULL.")
    return condition._replace(operator=NEGATED_OPERATORS[condition.operator])


def _convert_name(node: Any) -> str:
    if not isinstance(node, exp.Column):
        raise _build_node_error(node, EXPRESSION_HINT)
    return ".".join(part.name for part in node.parts)


def _convert_value(node: Any) -> str:
    if isinstance(node, exp.Neg) and node.this.is_number:
        return f"-{_convert_value(node.this)}"
    if isinstance(node, exp.Boolean):
        return BareWord(node.this)
    if isinstance(node, exp.Literal):
        return str(node.this)
    raise _build_node_error(node, "Give a number, or text in single quotes.")


def _validate_args(node: Any, *allowed_args: str) -> None:
    """Raise if `node` has a clause or modifier that the conversion would ignore."""
    if extra_args := [name for name, value in node.args.items() if value and name not in allowed_args]:
        raise Problem(f"Google Ads cannot run the query's {extra_args[0].strip('_').upper()}.", SYNTAX_HINT)


def _build_node_error(node: Any, hint: str) -> Problem:
    text = node.sql(DIALECT, unsupported_level=sqlglot.ErrorLevel.IGNORE)[:60] if node else ""
    return QuerySyntaxError(f"Google Ads cannot run {text!r}.", hint)
