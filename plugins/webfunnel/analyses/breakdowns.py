"""The keys that group an analysis's rows: their SQL, and the labels of their values."""

from collections.abc import Callable, Mapping

from webfunnel.analyses.fields import is_field_name
from webfunnel.analyses.specs import Keys, list_keys
from webfunnel.engines.dialects import Dialect
from webfunnel.filters.expression import NOT_SET

OTHER_LABEL = "(other)"
NOT_REACHED_LABEL = "(not reached)"
# Queries group by one string, in which this control character separates the values of several keys.
VALUE_SEPARATOR = "\x1f"


def compile_key(key: str, compile_field: Callable[[str], str], dialect: Dialect) -> str:
    """Return the string SQL of a key, which is a field name or a scalar SQL expression over fields."""
    if is_field_name(name := key.strip()) or name.startswith("ga:"):
        return compile_field(name)
    from webfunnel.analyses.keys import compile_key_expression  # importing SQLGlot takes longer than most analyses

    return f"cast({compile_key_expression(key, compile_field, dialect)} as string)"


def compile_keys(keys: Keys, compile_field: Callable[[str], str], dialect: Dialect) -> str:
    """Return the SQL of one string that holds the value of each of `keys`, with `(not set)` for a null."""
    values = [replace_null(compile_key(key, compile_field, dialect)) for key in list_keys(keys)]
    if len(values) == 1:
        return values[0]
    separator = f"chr({ord(VALUE_SEPARATOR)})"
    return "(" + f" || {separator} || ".join(f"replace({value}, {separator}, ' ')" for value in values) + ")"


def replace_null(value_sql: str) -> str:
    """Return `value_sql` with `(not set)` in place of null."""
    # This column is never null, and a predicate on the bare column lets the engine skip row groups.
    return value_sql if value_sql == "event_name" else f"coalesce({value_sql}, '{NOT_SET}')"


def format_label(value: str | None) -> str | None:
    """Return the label of a value of `compile_keys`, such as `mobile | Germany`."""
    if value is None or VALUE_SEPARATOR not in value:
        return value
    return " | ".join(part.replace("|", "\\|") for part in value.split(VALUE_SEPARATOR))


def limit_labels(sizes: Mapping[str, float], limit: int | None) -> dict[str, str]:
    """Return the label of each value, largest first. All but the `limit` largest values have the label `(other)`."""
    values = sorted(sizes, key=lambda value: (-sizes[value], value))
    return {
        value: OTHER_LABEL if limit and index >= limit else str(format_label(value))
        for index, value in enumerate(values)
    }
