"""Computed keys: one scalar SQL expression, parsed and restricted to an allowlist of functions."""

import logging
from collections.abc import Callable

import sqlglot
from sqlglot import exp

from webfunnel.engines.dialects import DUCKDB, Dialect
from webfunnel.problems import Problem, format_suggestion

MAX_LENGTH = 2_000
MAX_NESTED_CALLS = 8
MAX_NESTED_EXPANSIONS = 3
FUNCTIONS: dict[str, type[exp.Expression]] = {
    "abs": exp.Abs, "cast": exp.Cast, "ceil": exp.Ceil, "coalesce": exp.Coalesce, "concat": exp.Concat,
    "ends_with": exp.EndsWith, "floor": exp.Floor, "greatest": exp.Greatest, "if": exp.If, "least": exp.Least,
    "left": exp.Left, "length": exp.Length, "lower": exp.Lower, "nullif": exp.Nullif,
    "regexp_contains": exp.RegexpLike, "regexp_extract": exp.RegexpExtract, "regexp_replace": exp.RegexpReplace,
    "replace": exp.Replace, "right": exp.Right, "round": exp.Round, "safe_cast": exp.TryCast, "split": exp.Split,
    "split_part": exp.SplitPart, "starts_with": exp.StartsWith, "strpos": exp.StrPosition, "substr": exp.Substring,
    "trim": exp.Trim, "upper": exp.Upper,
}  # fmt: skip
_ALLOWED_SYNTAX = {
    exp.Add, exp.And, exp.Between, exp.Boolean, exp.Bracket, exp.Case, exp.Column, exp.DataType, exp.Div, exp.DPipe,
    exp.EQ, exp.GT, exp.GTE, exp.Identifier, exp.In, exp.Is, exp.Like, exp.Literal, exp.LT, exp.LTE, exp.Mod, exp.Mul,
    exp.Neg, exp.NEQ, exp.Not, exp.Null, exp.Or, exp.Paren, exp.RawString, exp.Sub,
}  # fmt: skip
_NUMERIC_NODES = (exp.Abs, exp.Add, exp.Ceil, exp.Div, exp.Floor, exp.Mod, exp.Mul, exp.Neg, exp.Round, exp.Sub)
# Each of these can multiply the size of its argument, or of the SQL that is generated for it.
_EXPANDING_FUNCTIONS = (exp.Greatest, exp.Least, exp.Replace, exp.RegexpReplace)
_SYNTAX_HINT = "A key is one expression over fields, such as lower(split_part(email, '@', 2))."

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it logs warnings for the statements that are rejected below


def compile_key_expression(text: str, compile_field: Callable[[str], str], dialect: Dialect) -> str:
    """Return the SQL of the key `text` in `dialect`. Raise `Problem` if it is not an allowed expression.

    The key is always parsed as BigQuery SQL. The result is generated from the syntax tree, never copied from `text`.
    """
    tree = _parse_key(text)
    for node in tree.walk():
        _validate_node_type(node)
        _validate_nesting(node)
    if not tree.find(exp.Column):
        raise Problem(f"The key {text!r} names no field.", "Quotes denote a string. Quote a field name with backticks.")

    def translate_node(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column):
            return exp.var(f"({compile_field('.'.join(part.name for part in node.parts))})")
        if isinstance(node, exp.Like) and dialect is DUCKDB:
            return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
        return _rewrite_split_part(node) if isinstance(node, exp.SplitPart) else node

    is_number = isinstance(root := tree.unnest(), _NUMERIC_NODES) or (
        isinstance(root, exp.Cast) and root.is_type("double")
    )
    wrapper = exp.Paren(this=tree)
    for node in reversed(list(tree.walk())):  # children before their parents
        if (replacement := translate_node(node)) is not node:
            node.replace(replacement)
    sql = wrapper.sql(dialect.name, comments=False)
    # BigQuery formats an integral float as 2, and DuckDB as 2.0.
    return f"regexp_replace(cast({sql} as string), '[.]0$', '')" if is_number else sql


def _parse_key(text: str) -> exp.Expression:
    if len(text) > MAX_LENGTH:
        raise Problem(f"The key is longer than {MAX_LENGTH:,} characters.", "Precompute it in a separate table.")
    try:
        trees = sqlglot.parse(text, read="bigquery")
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).splitlines()[0]
        raise Problem(f"The key is not valid SQL: {reason.rstrip('.')}.", _SYNTAX_HINT) from None
    if len(trees) != 1 or not isinstance(trees[0], exp.Expression):
        raise Problem("The key is not one expression.", _SYNTAX_HINT)
    return trees[0]


def _validate_node_type(node: exp.Expr) -> None:
    # `x in table` would read a table.
    is_allowed = type(node) in _ALLOWED_SYNTAX and not (isinstance(node, exp.In) and not node.expressions)
    if is_allowed or type(node) in FUNCTIONS.values():
        return
    if isinstance(node, exp.Func):
        name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
        hint = f"The allowed functions are {', '.join(FUNCTIONS)}."
        raise Problem(f"A key cannot use the function {name}.", format_suggestion(name, FUNCTIONS, hint))
    raise Problem(f"A key cannot contain {node.sql('bigquery')[:80]!r}.", _SYNTAX_HINT)


def _validate_nesting(node: exp.Expr) -> None:
    if isinstance(node, exp.Split) and not isinstance(node.parent, exp.Bracket):
        raise Problem("split returns an array, not a scalar.", "Index it, as in split(email, '@')[offset(1)].")
    calls, call = [], node if type(node) in FUNCTIONS.values() else None
    while call:
        calls.append(call)
        call = call.find_ancestor(*FUNCTIONS.values())
    expansion_count = sum(isinstance(ancestor, _EXPANDING_FUNCTIONS) for ancestor in calls)
    if len(calls) > MAX_NESTED_CALLS or expansion_count > MAX_NESTED_EXPANSIONS:
        raise Problem(
            "The key is nested too deeply.",
            f"Nest at most {MAX_NESTED_CALLS} functions, and {MAX_NESTED_EXPANSIONS} of greatest, least and replace.",
        )


def _rewrite_split_part(call: exp.SplitPart) -> exp.Expression:
    """Return the equivalent `split(...)[safe_ordinal(n)]`, because BigQuery has no split_part."""
    text, delimiter, part = (call.args.get(name) for name in ("this", "delimiter", "part_index"))
    if not (delimiter and part and part.is_int and part.to_py() > 0):
        raise Problem("split_part takes a string, a delimiter and a literal index of at least 1.", _SYNTAX_HINT)
    parts = exp.Split(this=text, expression=delimiter)
    return exp.Bracket(this=parts, expressions=[exp.Literal.number(part.to_py())], offset=1, safe=True)
