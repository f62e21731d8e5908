"""Render the SQL templates of `include/sql/events` in one engine's dialect."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class Dialect:
    """An engine's quoting rules and macros."""

    name: str
    quote_string: Callable[[str], str]
    """Returns a string literal. Every value that a user provided must pass through it."""
    quote_identifier: Callable[[str], str]

    def quote_strings(self, values: Iterable[str]) -> str:
        """Return a parenthesized list of string literals, for `in`."""
        return f"({', '.join(map(self.quote_string, values))})"

    def render(self, template_name: str, /, **variables: object) -> str:
        """Return the SQL of a template. The template also receives the dialect's macros, as `sql`."""
        return self._environment.get_template(f"{template_name}.sql").render(sql=self.sql, **variables)

    @cached_property
    def sql(self) -> Any:
        """The macros of the dialect's own template, as functions that return SQL fragments."""
        return self._environment.get_template(f"{self.name}.sql").module

    @cached_property
    def _environment(self) -> Environment:
        loader = PackageLoader("webfunnel.sql", "events")
        environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters |= {
            "quote_string": self.quote_string,
            "quote_strings": self.quote_strings,
            "quote_date": quote_date,
        }
        return environment


def quote_date(day: date) -> str:
    """Return a date literal that is valid in both dialects."""
    return f"date '{day}'"


def _quote_text(quote_character: str, text: str) -> str:
    return quote_character + text.replace(quote_character, 2 * quote_character) + quote_character


# A BigQuery column name cannot contain a backtick.
BIGQUERY = Dialect("bigquery", partial(json.dumps, ensure_ascii=False), "`{}`".format)
DUCKDB = Dialect("duckdb", partial(_quote_text, "'"), partial(_quote_text, '"'))
