"""Map GA4 fields to typed columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal

from webfunnel.ga4.periods import parse_period_start
from webfunnel.problems import Problem
from webfunnel.reports.spec import ColumnType, FieldSpec

MAX_NAME_BYTES = 63
TIME_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(["date", "firstSessionDate", "isoYearIsoWeek", "yearWeek", "yearMonth"], "date"),
    **dict.fromkeys(["dateHour", "dateHourMinute"], "timestamp"),
}
INTEGER_DIMENSIONS = re.compile(r"(isoY|y)ear|month|(isoW|w)eek|day|dayOfWeek|hour|minute|(cohortN|n)th[A-Z]\w+")
# GA4 sends fractions in "integer" metrics too, such as attributed key events, so those are not bigint.
METRIC_TYPES: dict[str, ColumnType] = {"integer": "numeric", "currency": "numeric"}
RATIO_METRICS = re.compile(r"Rate\b|Per[A-Z]|^average|Average|^returnOn")
NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
ROUNDING_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)

Converter = Callable[[str], str]


@dataclass(frozen=True)
class Column:
    """A column of a report's table."""

    name: str
    field: str
    """The GA4 field, or "" for a column that webfunnel adds."""
    type: ColumnType
    declared_type: str | None = None
    """As written in the settings. Unlike `type`, it does not depend on a property's metadata."""
    declared_format: str | None = None
    convert: Converter | None = None
    """Converts GA4's text to Postgres's, or raises ValueError. None if no conversion is needed."""
    expression: str | None = None
    """The formula of a derived metric, whose `field` is the name that the settings give it."""

    @property
    def is_ratio(self) -> bool:
        """Whether the metric may rise or fall if events are missing. Other metrics can only fall."""
        return bool(self.expression or RATIO_METRICS.search(self.field))


def build_dimension_column(spec: FieldSpec, field: str) -> Column:
    """Return the column of the dimension `spec`, whose current API name is `field`."""
    column_type = spec.type or TIME_TYPES.get(field) or ("integer" if INTEGER_DIMENSIONS.fullmatch(field) else "text")
    convert = _build_dimension_converter(spec, field, column_type)
    return Column(_get_column_name(spec), field, column_type, spec.type, spec.format, convert)


def build_cohort_column(spec: FieldSpec, time_dimension: str) -> Column:
    """Return the column of a cohort's first date. The request names a cohort after its value of `time_dimension`."""
    return Column(
        _get_column_name(spec),
        "cohort",
        "date",
        convert=lambda name: str(parse_period_start(time_dimension, name).date()),
    )


def build_metric_column(spec: FieldSpec, field: str, metric_type: str, expression: str | None = None) -> Column:
    """Return the column of the metric `spec`, whose current API name is `field`."""
    column_type = spec.type or ("numeric" if spec.format else METRIC_TYPES.get(metric_type, "float"))
    if column_type in ("boolean", "date", "timestamp"):
        raise Problem(f"The metric {spec.name} cannot be a {column_type}.", "Use integer, numeric, float or text.")
    convert = _build_number_converter(spec, column_type) if spec.format or column_type == "integer" else None
    return Column(_get_column_name(spec), field, column_type, spec.type, spec.format, convert, expression)


def _get_column_name(spec: FieldSpec) -> str:
    name = spec.column or re.sub(r"\W+|(?<=[a-z0-9])(?=[A-Z])", "_", spec.name).strip("_").lower()
    if len(name.encode()) > MAX_NAME_BYTES:
        raise Problem(
            f"The column name {name} exceeds Postgres's limit of {MAX_NAME_BYTES} bytes.",
            f"Give {spec.name} a shorter `column`.",
        )
    return name


def _build_dimension_converter(spec: FieldSpec, field: str, column_type: ColumnType) -> Converter | None:
    def parse_timestamp(text: str) -> datetime:
        if field in TIME_TYPES:
            return parse_period_start("date" if field == "firstSessionDate" else field, text)
        return datetime.strptime(text, spec.format) if spec.format else datetime.fromisoformat(text)  # noqa: DTZ007

    if column_type in ("numeric", "float", "integer"):
        return _build_number_converter(spec, column_type)
    if spec.format and (column_type == "boolean" or (column_type == "text") != (field in TIME_TYPES)):
        raise _build_format_error(spec, "To format a date field, use type text; to parse a date from text, type date.")
    if column_type == "text":
        return (lambda text: parse_timestamp(text).strftime(spec.format or "")) if spec.format else None
    if column_type == "boolean":
        return _convert_boolean
    if column_type == "date":
        return lambda text: str(parse_timestamp(text).date())
    return lambda text: _format_naive_timestamp(parse_timestamp(text))


def _build_number_converter(spec: FieldSpec, column_type: ColumnType) -> Converter:
    if spec.format and not re.fullmatch(r"0(\.0{1,20})?", spec.format):
        raise _build_format_error(spec, "A number's format gives the decimal digits to round to, such as 0.00.")

    def convert_number(text: str) -> str:
        if not NUMBER_PATTERN.fullmatch(text):
            raise ValueError(text)
        number = Decimal(text)
        if spec.format:
            number = number.quantize(Decimal(spec.format), context=ROUNDING_CONTEXT)
        if column_type == "integer" and (number != int(number) or abs(number) >= 2**63):
            raise ValueError(text)
        return str(int(number)) if column_type == "integer" else f"{number:f}"

    return convert_number


def _convert_boolean(text: str) -> str:
    if text.casefold() not in ("false", "0", "true", "1"):
        raise ValueError(text)
    return "true" if text.casefold() in ("true", "1") else "false"


def _format_naive_timestamp(timestamp: datetime) -> str:
    if timestamp.tzinfo:
        raise ValueError("a timestamp column would drop the UTC offset")
    return str(timestamp)


def _build_format_error(spec: FieldSpec, hint: str) -> Problem:
    return Problem(f"The format {spec.format!r} is invalid for {spec.name}.", hint)
