"""Compile a parsed query against an API version, into its table's columns and key, and the GAQL to send."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from webfunnel.ads.columns import Column, build_column
from webfunnel.ads.conditions import format_condition
from webfunnel.ads.fields import DATE_FIELDS, AdsFieldCatalog, Field
from webfunnel.ads.names import (
    Resource,
    derive_column_name,
    normalize_name,
    resolve_field,
    resolve_resource,
    shorten_column_name,
)
from webfunnel.ads.ranges import RANGE_OPERATORS, DateBounds, parse_date, parse_date_bounds
from webfunnel.ads.selection import Condition, Selection
from webfunnel.dates import DateRange
from webfunnel.loads.state import compute_fingerprint
from webfunnel.problems import Problem

DATE_FIELD = "segments.date"
CALENDAR_FIELDS = (*DATE_FIELDS, "segments.year")
MAX_FIELDS = 500
# Segments whose value describes an editable entity, such as a conversion action or a product.
RENAMABLE_SEGMENT = re.compile(
    r"segments\.(conversion_action_(name|category)"
    r"|product_(sold_)?(title|brand|type_l[1-5]|category_level[1-5]|custom_attribute[0-4]))"
)
# StartDate and EndDate are not fields. Each operator on them maps to an operator on the date.
PSEUDO_COLUMNS = {"startdate": {"=": ">=", ">=": ">=", ">": ">"}, "enddate": {"=": "<=", "<=": "<=", "<": "<"}}
CUSTOMER_ID, CURRENCY = Column("customer_id", "text", is_key=True), Column("currency", "text")
# The outputs that every table already has as a column, as pairs of column name and field name.
ACCOUNT_OUTPUTS = {(CUSTOMER_ID.name, "customer.id"), (CURRENCY.name, "customer.currency_code")}
SNAPSHOT_RANGE_COLUMNS = (Column("first_day", "date"), Column("last_day", "date"))


@dataclass(frozen=True)
class AdsQuery:
    """A compiled query. `conditions`, `order` and `parameters` are GAQL text."""

    resource: str
    fetched_columns: tuple[Column, ...]
    conditions: tuple[str, ...]
    bounds: DateBounds | None
    """Empty if the query sets no dates. None if its requests take no date range, as when it selects only attributes."""
    order: tuple[str, ...]
    limit: int | None
    parameters: tuple[str, ...]

    @cached_property
    def date_column(self) -> Column | None:
        return next((column for column in self.fetched_columns if column.field_name == DATE_FIELD), None)

    @cached_property
    def metric_names(self) -> list[str]:
        return [column.field_name for column in self.fetched_columns if column.field_name.startswith("metrics.")]

    @cached_property
    def mutable_conditions(self) -> list[str]:
        """The conditions that Google evaluates on an entity's current state, whatever the row's date."""
        return [
            condition
            for condition in self.conditions
            if not condition.startswith(("metrics.", "segments.")) or RENAMABLE_SEGMENT.match(condition)
        ]

    @property
    def is_incremental(self) -> bool:
        """Whether each date's rows are independent of the range. Otherwise the query is a snapshot."""
        return bool(self.date_column) and self.bounds is not None and not self.bounds.during and not self.limit

    @cached_property
    def columns(self) -> list[Column]:
        """The columns of the query's table, with the key first."""
        range_columns = SNAPSHOT_RANGE_COLUMNS if self.bounds is not None and not self.is_incremental else ()
        columns = [CUSTOMER_ID, *self.fetched_columns, CURRENCY, *range_columns]
        return sorted(columns, key=lambda column: not column.is_key)

    @cached_property
    def table_schema(self) -> dict[str, Any]:
        """Stored in `ads_layouts` and hashed, so a change to its format archives every table's rows."""
        dates = [str(self.bounds.first), str(self.bounds.last), *self.bounds.during] if self.bounds else None
        limit = [self.limit, *self.order] if self.limit else None
        return {
            "rows": compute_fingerprint(self.resource, sorted(self.conditions), dates, limit, sorted(self.parameters)),
            "key": {column.name: [column.field_name, column.type] for column in self.columns if column.is_key},
            "values": {column.name: [column.field_name, column.type] for column in self.columns if not column.is_key},
        }

    @cached_property
    def definition_hash(self) -> str:
        return compute_fingerprint(self.table_schema)

    def resolve_dates(self, today: date, default_days: int) -> DateRange | None:
        """Return the date range of a snapshot or preview, or None if the query takes none."""
        return None if self.bounds is None else self.bounds.resolve_dates(today, default_days)

    def build_gaql(self, dates: DateRange | None) -> str:
        """Return the text of one request."""
        date_conditions = [f"{DATE_FIELD} BETWEEN '{dates.first}' AND '{dates.last}'"] if dates else []
        clauses = {
            "SELECT": ", ".join(dict.fromkeys(column.field_name for column in self.fetched_columns)),
            "FROM": self.resource,
            "WHERE": " AND ".join([*self.conditions, *date_conditions]),
            "ORDER BY": ", ".join(self.order),
            "LIMIT": self.limit,
            "PARAMETERS": ", ".join(self.parameters),
        }
        return " ".join(f"{keyword} {clause}" for keyword, clause in clauses.items() if clause)


class _Output(NamedTuple):
    column_name: str
    field: Field


class _Filter(NamedTuple):
    condition: Condition
    field: Field

    @property
    def is_date_bound(self) -> bool:
        return self.field.name == DATE_FIELD and self.condition.operator in RANGE_OPERATORS


def build_ads_query(selection: Selection, catalog: AdsFieldCatalog, *, stored: bool = True) -> AdsQuery:
    """Return the compiled query. One that is `stored` also selects all fields of its table's key."""
    if len(selection.fields) + len(selection.conditions) + len(selection.order) > MAX_FIELDS:
        raise Problem(
            f"The query is over the limit of {MAX_FIELDS} fields and conditions.", "Split it into several queries."
        )
    resource = resolve_resource(selection.resource, catalog)
    outputs = list(_resolve_outputs(selection, resource, catalog))
    filters = [
        _Filter(condition, resolve_field(condition.name, resource, catalog))
        for condition in map(_replace_pseudo_column, selection.conditions)
    ]
    fields_by_column = dict(outputs)
    sort_keys = [
        (fields_by_column.get(name.lower()) or resolve_field(name, resource, catalog), descending)
        for name, descending in selection.order
    ]

    # Google requires segmenting filter fields and sort fields to be selected.
    required_fields = [
        field for _, field in filters if resource.is_segmented_by(field.owner) and field.name not in CALENDAR_FIELDS
    ]
    required_fields += [field for field, _ in sort_keys]
    if resource.name == "click_view":
        required_fields.append(catalog.fields[DATE_FIELD])
    required_fields += _find_currency_fields(outputs, catalog)
    fields = [output.field for output in outputs] + required_fields
    key_names = _list_key_names(resource, fields, catalog)
    for field in required_fields + [catalog.fields[name] for name in key_names if stored]:
        if all(field != output.field for output in outputs):
            outputs.append(_Output(_choose_unused_name(field, dict(outputs)), field))

    query = AdsQuery(
        resource=resource.name,
        fetched_columns=tuple(_build_columns(outputs, key_names)),
        conditions=tuple(format_condition(*row_filter) for row_filter in filters if not row_filter.is_date_bound),
        bounds=_build_date_bounds(filters, fields),
        order=tuple(f"{field.name} DESC" if descending else field.name for field, descending in sort_keys),
        limit=selection.limit,
        parameters=tuple(f"{name} = {value}" for name, value in selection.parameters),
    )
    name_counts = Counter([*(column.name for column in query.columns), "loaded_at"])
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise Problem(f"The query would have two columns called {duplicates[0]}.", "Remove one, or rename it with AS.")
    return query


def _resolve_outputs(selection: Selection, resource: Resource, catalog: AdsFieldCatalog) -> Iterator[_Output]:
    fields_by_default_name: dict[str, Field] = {}
    for selected_name, alias in selection.fields:
        if normalize_name(selected_name) in PSEUDO_COLUMNS:
            raise Problem(f"{selected_name} only sets the query's date range.", "Use it in WHERE, and select Date.")
        for name in resource.default_fields if selected_name == "*" else [selected_name]:
            field = resolve_field(name, resource, catalog)
            column_name = alias.lower() if alias else derive_column_name(name, field)
            if not alias and fields_by_default_name.setdefault(column_name, field) != field:
                column_name = shorten_column_name(f"{field.owner}_{column_name}")
            yield _Output(column_name, field)


def _replace_pseudo_column(condition: Condition) -> Condition:
    if not (operators := PSEUDO_COLUMNS.get(normalize_name(condition.name))):
        return condition
    if condition.operator not in operators:
        raise Problem(
            f"{condition.name} does not support the operator {condition.operator}.",
            f"Write {condition.name} = 'YYYY-MM-DD'.",
        )
    return Condition(DATE_FIELD, operators[condition.operator], condition.values)


def _find_currency_fields(outputs: Sequence[_Output], catalog: AdsFieldCatalog) -> list[Field]:
    """Return the `currency_code` of each amount that has its own, such as a product's price."""
    names = (f"{field.name.rpartition('.')[0]}.currency_code" for _, field in outputs if field.kind == "money")
    return [catalog.fields[name] for name in names if name in catalog.fields]


def _list_key_names(resource: Resource, fields: Sequence[Field], catalog: AdsFieldCatalog) -> list[str]:
    """Return the fields that identify a row: the ids of the resource and of segmenting resources, and the segments."""
    segmenting_resources = dict.fromkeys(
        field.owner for field in fields if field.owner != "segments" and resource.is_segmented_by(field.owner)
    )
    identities = [name for owner in segmenting_resources for name in resolve_resource(owner, catalog).identity]
    return [*resource.identity, *identities, *(field.name for field in fields if field.owner == "segments")]


def _choose_unused_name(field: Field, used_names: Collection[str]) -> str:
    name = derive_column_name(field.name, field)
    return shorten_column_name(field.name.replace(".", "_")) if name in used_names else name


def _build_columns(outputs: Sequence[_Output], key_names: Sequence[str]) -> Iterator[Column]:
    """Yield the distinct columns. If a key field is selected twice, only its first column is in the key."""
    remaining_key_names = set(key_names)
    distinct_outputs = [
        output for output in dict.fromkeys(outputs) if (output.column_name, output.field.name) not in ACCOUNT_OUTPUTS
    ]
    first_field = outputs[0].field  # Google requires at least one field
    for name, field in distinct_outputs or [_Output(first_field.name.removeprefix("customer."), first_field)]:
        yield build_column(field, name, is_key=field.name in remaining_key_names)
        remaining_key_names.discard(field.name)


def _build_date_bounds(filters: Sequence[_Filter], fields: Sequence[Field]) -> DateBounds | None:
    bounds = [row_filter.condition for row_filter in filters if row_filter.is_date_bound]
    bounds += [
        Condition(DATE_FIELD, "BETWEEN", tuple(sorted(str(parse_date(value)) for value in condition.values)))
        for condition, field in filters
        if field.name == DATE_FIELD and condition.operator == "IN"
    ]
    if bounds:
        return parse_date_bounds(bounds)
    filtered_fields = [row_filter.field for row_filter in filters]
    if any(field.name in CALENDAR_FIELDS and field.name != DATE_FIELD for field in filtered_fields):
        return None  # the query filters on its own weeks, months or years
    depends_on_dates = any(field.owner in ("metrics", "segments") for field in (*fields, *filtered_fields))
    return DateBounds() if depends_on_dates else None
