"""Validate the arithmetic expression of a derived metric."""

import ast
import re
from collections.abc import Callable

from webfunnel.problems import Problem

_TOKEN = re.compile(r"(?P<name>[A-Za-z_][\w:]*)|(?P<number>\d+(?:\.\d+)?)|[-+*/()]|(?P<other>\S)", re.ASCII)
_ARITHMETIC_NODES = (
    ast.Expression,
    ast.BinOp,
    ast.UnaryOp,
    ast.Constant,
    ast.Add,
    ast.Sub,
    ast.Mult,
    ast.Div,
    ast.USub,
)


def list_operands(expression: str) -> list[str]:
    """Return the distinct metric names in `expression`."""
    return list(dict.fromkeys(token["name"] for token in _TOKEN.finditer(expression) if token["name"]))


def normalize_expression(metric_name: str, expression: str, resolve_name: Callable[[str], str]) -> str:
    """Return `expression` without spaces, and with `resolve_name` applied to each metric name."""
    tokens = list(_TOKEN.finditer(expression))
    # With each operand replaced by 1, Python's grammar for these operators is GA4's.
    skeleton = " ".join(
        "1" if token["name"] or token["number"] else "?" if token["other"] else token[0] for token in tokens
    )
    try:
        is_valid = all(isinstance(node, _ARITHMETIC_NODES) for node in ast.walk(ast.parse(skeleton, mode="eval")))
    except SyntaxError:
        is_valid = False
    if not is_valid or not list_operands(expression):
        raise Problem(
            f"The expression of {metric_name} is invalid: {expression!r}.",
            "Combine at least one metric with numbers, + - * / and parentheses, such as screenPageViews/sessions.",
        )
    return "".join(resolve_name(token[0]) if token["name"] else token[0] for token in tokens)
