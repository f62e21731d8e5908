"""A report validated against a property's catalog: its columns, its request and its definition hash."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

from webfunnel.filters import (
    Expression,
    FieldCatalog,
    build_ga4_filters,
    canonicalize_filter,
    iter_conditions,
    read_filter,
)
from webfunnel.filters.expression import build_conjunction
from webfunnel.ga4.periods import TIME_DIMENSION_FORMATS
from webfunnel.loads.state import compute_fingerprint
from webfunnel.problems import Problem, format_suggestion
from webfunnel.reports.columns import Column, build_cohort_column, build_dimension_column, build_metric_column
from webfunnel.reports.metric_expressions import list_operands, normalize_expression
from webfunnel.reports.spec import COHORT_METRICS, FieldSpec, MetricSpec, Order, PivotSpec, ReportSpec
from webfunnel.settings import Settings

PROPERTY_COLUMN = Column("property_id", field="", type="integer")
RANGE_COLUMN = Column("date_range", field="", type="text")
CURRENCY_COLUMN = Column("currency", field="", type="text")
PROVISIONAL_COLUMN = Column("provisional", field="provisional", type="boolean")
MAX_DIMENSIONS = 9
MAX_PIVOT_ROWS = 250_000
MAX_NAME_LENGTH_WITH_TOTALS = 40  # so that the names of the totals' table, key and archives fit in 63 bytes


def get_time_dimension(spec: ReportSpec) -> str | None:
    """Return the finest dimension that identifies a row's dates, or its cohort's, if the report has one."""
    if spec.cohort:
        return spec.cohort.time_dimension
    return next((name for name in TIME_DIMENSION_FORMATS if any(field.name == name for field in spec.dimensions)), None)


def is_incremental(spec: ReportSpec) -> bool:
    """Return whether the report is loaded by date, rather than replaced whole as a snapshot."""
    return bool(get_time_dimension(spec)) and not (spec.limit or spec.date_ranges or spec.pivots)


@dataclass(frozen=True)
class ReportQuery:
    """A report whose fields and filters have their current API names."""

    spec: ReportSpec
    dimensions: tuple[Column, ...]
    metrics: tuple[Column, ...]
    expression: Expression | None
    order: tuple[Order, ...]
    has_currency: bool
    warnings: tuple[str, ...]
    pivots: tuple[PivotSpec, ...] = ()
    totalled_dimensions: tuple[Column, ...] = ()
    """The dimensions of the request, if only its totals row is fetched."""

    @cached_property
    def fields(self) -> list[str]:
        """The distinct GA4 fields, in the order of a response's cells."""
        return _list_fields([*self.dimensions, *self.metrics])

    @cached_property
    def block_fields(self) -> list[str]:
        """The fields of a fetched block. That of a cohort report has one more than the response."""
        return [*self.fields, PROVISIONAL_COLUMN.field] if self.spec.cohort else self.fields

    @cached_property
    def time_dimension(self) -> str:
        """The dimension whose periods are fetched whole, or "" if there is none."""
        return get_time_dimension(self.spec) or ""

    @cached_property
    def period_column(self) -> Column | None:
        """The column that selects the rows of a date range. For an hourly report, it is the added `date`."""
        return next((column for column in reversed(self.dimensions) if column.field == self._period_field), None)

    @cached_property
    def key_columns(self) -> list[Column]:
        return [PROPERTY_COLUMN, *([RANGE_COLUMN] if self.spec.date_ranges else []), *self.dimensions]

    @cached_property
    def value_columns(self) -> list[Column]:
        added_columns = [CURRENCY_COLUMN] * self.has_currency + [PROVISIONAL_COLUMN] * bool(self.spec.cohort)
        return [*self.metrics, *added_columns]

    @cached_property
    def columns(self) -> list[Column]:
        return [*self.key_columns, *self.value_columns]

    @cached_property
    def request(self) -> dict[str, Any]:
        """The fields of the `RunReportRequest` or `RunPivotReportRequest`, without dates, cohorts and pagination."""
        dimensions = _list_fields(self.totalled_dimensions or self.dimensions)
        metrics: list[dict[str, Any]] = [
            {"name": column.field} | ({"expression": column.expression} if column.expression else {})
            for column in self.metrics
        ]
        if self.pivots:
            # Unlike other reports, a pivot report must list the fields that it filters on.
            is_metric = {condition.field: condition.is_metric for condition in iter_conditions(self.expression)}
            filter_fields = [name for name in is_metric if name not in self.fields]
            dimensions += [name for name in filter_fields if not is_metric[name]]
            metrics += [{"name": name, "invisible": True} for name in filter_fields if is_metric[name]]
            ordering = {"pivots": list(map(self._build_pivot, self.pivots))}
        else:
            ordering = {"order_bys": self._build_order_bys(self.order, _list_fields(self.dimensions))}
        return {
            "dimensions": [{"name": name} for name in dimensions],
            "metrics": metrics,
            **ordering,
            **build_ga4_filters(self.expression),
        }

    @cached_property
    def layout(self) -> dict[str, Any]:
        """The table's schema, as stored in `ga4_report_layouts`."""
        key, values = (
            {
                column.name: [column.field, column.declared_type, column.declared_format]
                + ([column.expression] if column.expression else [])
                for column in columns
            }
            for columns in (self.key_columns, self.value_columns)
        )
        return {"incremental": is_incremental(self.spec), "key": key, "values": values}

    @cached_property
    def definition_hash(self) -> str:
        """The fingerprints of the rows and of the value columns, joined by a dot. A new metric changes the second."""
        spec = self.spec
        top_rows = [spec.limit, [order.model_dump() for order in self.order]] if spec.limit else None
        ranges = [date_range.model_dump() for date_range in spec.date_ranges]
        # These inputs are absent if a report does not use them, so that its fingerprints stay as they were released.
        row_options = [*(pivot.model_dump() for pivot in self.pivots), *_list_fields(self.totalled_dimensions)]
        value_options = [spec.cohort.periods] if spec.cohort else []
        filter_text = canonicalize_filter(self.expression)
        rows_hash = compute_fingerprint(self.layout["key"], filter_text, top_rows, ranges, *row_options)
        return f"{rows_hash}.{compute_fingerprint(self.layout['values'], *value_options)}"

    def build_totals_query(self, *, by_period: bool) -> "ReportQuery":
        """Return the query of this report's totals: one row per date range or, with `by_period`, per period."""
        query = replace(self, order=(), pivots=(), warnings=())
        if not by_period:
            return replace(query, dimensions=(), totalled_dimensions=self.dimensions)
        # GA4 totals a whole request, and one request per period would exhaust the quota.
        if metrics := [condition.field for condition in iter_conditions(self.expression) if condition.is_metric]:
            raise Problem(
                f"totals cannot be loaded per period with a filter on the metric {metrics[0]}.",
                "Remove that condition or `totals`, or give the report `date_ranges`.",
            )
        return replace(query, dimensions=tuple(item for item in self.dimensions if item.field == self.time_dimension))

    @property
    def _period_field(self) -> str:
        return "cohort" if self.spec.cohort else self.time_dimension

    def _build_pivot(self, pivot: PivotSpec) -> dict[str, Any]:
        order_bys = self._build_order_bys(pivot.order_by, pivot.field_names)
        return {"field_names": pivot.field_names, "limit": pivot.limit, "offset": pivot.offset, "order_bys": order_bys}

    def _build_order_bys(self, orders: Sequence[Order], dimensions: Sequence[str]) -> list[dict[str, Any]]:
        # The remaining dimensions break ties, so that pages cannot overlap. The time dimension is first.
        tie_breakers = [name for name in dimensions if all(order.field != name for order in orders)]
        tie_breakers.sort(key=lambda name: name != self._period_field)
        types = {column.field: column.type for column in reversed(self.dimensions)}
        order_bys: list[dict[str, Any]] = []
        for order in (*orders, *(Order(field=name) for name in tie_breakers)):
            is_numeric = order in orders and types.get(order.field) in ("integer", "numeric", "float")
            dimension = {"dimension_name": order.field, "order_type": "NUMERIC" if is_numeric else "ALPHANUMERIC"}
            field = {"dimension": dimension} if order.field in types else {"metric": {"metric_name": order.field}}
            order_bys.append(field | {"desc": order.desc})
        return order_bys


def build_report_query(spec: ReportSpec, settings: Settings, catalog: FieldCatalog) -> ReportQuery:
    """Return the query of `spec` on the property that has `catalog`, or raise the first error in its definition."""
    _validate_options(spec)
    dimension_specs = _list_dimension_specs(spec)
    dimensions = [_build_dimension(spec, field, catalog) for field in dimension_specs]
    metrics = []
    for metric in spec.metrics:
        column, catalog = _build_metric(metric, catalog)
        metrics.append(column)
    declared_columns = list(zip((*dimension_specs, *spec.metrics), (*dimensions, *metrics), strict=True))
    _reject_duplicates("field", [column.field for _, column in declared_columns], "Remove one.")
    _reject_duplicates("date range", [dates.name for dates in spec.date_ranges if dates.name], "Rename one.")
    for column in dimensions:
        if column.field.startswith("nth") and not spec.date_ranges:
            raise Problem(f"{column.field} counts from the start of a date range.", "Give the report `date_ranges`.")
    if (time_dimension := get_time_dimension(spec)) in ("dateHour", "dateHourMinute") and is_incremental(spec):
        date_field = FieldSpec(name=time_dimension, column="date", type="date")
        dimensions.append(build_dimension_column(date_field, time_dimension))

    fields_by_name = {
        name: column.field for field, column in declared_columns for name in (column.name, field.name, column.field)
    }
    top_order = tuple(Order(field=column.field, desc=True) for column in metrics[:1])  # GA4's default
    filter_sources = (spec.filter, spec.dimension_filter, spec.metric_filter)
    filters = [parsed for source in filter_sources if (parsed := read_filter(source, catalog, settings.field_map))]
    metric_fields = [name for column in metrics for name in (column.field, *list_operands(column.expression or ""))]
    _validate_cohort_fields(spec, [*_list_fields(dimensions), *metric_fields])
    query = ReportQuery(
        spec=spec,
        dimensions=tuple(dimensions),
        metrics=tuple(metrics),
        expression=build_conjunction(filters) if filters else None,
        order=_resolve_orders(spec.order_by, fields_by_name) or (top_order if spec.limit else ()),
        has_currency=any(catalog.metric_types.get(name) == "currency" for name in metric_fields),
        warnings=tuple(
            f"GA now calls {field.name} {column.field}. Write {{name: {column.field}, column: {column.name}}}."
            for field, column in declared_columns
            if field.name != column.field
        ),
        pivots=_resolve_pivots(spec.pivots, _list_fields(dimensions), fields_by_name, top_order),
    )
    column_names = [column.name for column in query.columns]
    _reject_duplicates("column", [*column_names, "loaded_at"], "Give one of those fields another `column`.")
    return query.build_totals_query(by_period=is_incremental(spec)) if spec.is_totals else query


def _list_fields(columns: Iterable[Column]) -> list[str]:
    return list(dict.fromkeys(column.field for column in columns))


def _validate_options(spec: ReportSpec) -> None:
    excluded_keys = {
        "cohort": ("date_ranges", "limit", "order_by", "pivots", "totals"),
        "pivots": ("limit", "order_by"),
    }
    hints = {"cohort": "history_start selects the cohorts.", "pivots": "Each pivot has its own limit and order_by."}
    for key, other_keys in excluded_keys.items():
        for other_key in other_keys:
            if getattr(spec, key) and getattr(spec, other_key):
                raise Problem(f"A report with {key} cannot have {other_key}.", f"Remove one of them. {hints[key]}")
    if (spec.pivots or spec.totals) and not spec.metrics:
        raise Problem(f"A report with {'pivots' if spec.pivots else 'totals'} needs a metric.", "Add `metrics`.")
    if spec.totals and len(name := spec.name.partition("__")[0]) > MAX_NAME_LENGTH_WITH_TOTALS:
        raise Problem(
            f"The name {name} is too long for a report with totals.",
            f"Use up to {MAX_NAME_LENGTH_WITH_TOTALS} characters.",
        )


def _list_dimension_specs(spec: ReportSpec) -> list[FieldSpec]:
    """Return the report's dimensions, after those of its cohort unless it lists them."""
    listed_names = {field.name for field in spec.dimensions}
    added_names = [name for name in spec.cohort.dimension_names if name not in listed_names] if spec.cohort else []
    if len(added_names) + len(spec.dimensions) > MAX_DIMENSIONS:
        raise Problem(
            f"With {' and '.join(added_names)}, the report has over {MAX_DIMENSIONS} dimensions.", "Remove one."
        )
    return [*(FieldSpec(name=name) for name in added_names), *spec.dimensions]


def _build_dimension(spec: ReportSpec, field: FieldSpec, catalog: FieldCatalog) -> Column:
    name = _resolve_field_name(field.name, catalog, "dimension")
    if spec.cohort and name in spec.cohort.dimension_names:
        if field.type or field.format:
            raise Problem(f"The dimension {name} cannot have a type or a format.", "Remove it.")
        if name == "cohort":
            return build_cohort_column(field, spec.cohort.time_dimension)
    return build_dimension_column(field, name)


def _build_metric(spec: MetricSpec, catalog: FieldCatalog) -> tuple[Column, FieldCatalog]:
    """Return the metric's column, and a catalog in which filters and later expressions find it."""
    if not spec.expression:
        name = _resolve_field_name(spec.name, catalog, "metric")
        return build_metric_column(spec, name, catalog.metric_types.get(name, "standard")), catalog
    if catalog.resolve_name(spec.name) or not re.fullmatch(r"[A-Za-z_]\w*", spec.name, re.ASCII):
        raise Problem(
            f"{spec.name!r} cannot be the name of an expression.",
            "Use letters, digits and underscores, and a name that no other field of the property or the report has.",
        )
    expression = normalize_expression(
        spec.name, spec.expression, lambda name: _resolve_field_name(name, catalog, "metric")
    )
    column = build_metric_column(spec, spec.name, "standard", expression)
    return column, replace(catalog, metrics=catalog.metrics | {spec.name})


def _validate_cohort_fields(spec: ReportSpec, fields: Iterable[str]) -> None:
    for name in fields:
        is_cohort_dimension = name == "cohort" or name.startswith("cohortNth")
        if not spec.cohort and (is_cohort_dimension or name in COHORT_METRICS):
            raise Problem(f"{name} needs a cohort.", "Give the report `cohort`: daily, weekly or monthly.")
        is_period = is_cohort_dimension or name in TIME_DIMENSION_FORMATS
        if spec.cohort and is_period and name not in spec.cohort.dimension_names:
            raise Problem(
                f"A report with a {spec.cohort.granularity} cohort cannot have the dimension {name}.",
                f"Remove it: {' and '.join(spec.cohort.dimension_names)} identify a row's dates.",
            )


def _resolve_pivots(
    pivots: Sequence[PivotSpec],
    dimensions: Sequence[str],
    fields_by_name: Mapping[str, str],
    top_order: Sequence[Order],
) -> tuple[PivotSpec, ...]:
    """Return `pivots` with current API names, and sorted by `top_order` unless they have an order."""
    dimensions_by_name = {name: field for name, field in fields_by_name.items() if field in dimensions}
    resolved_pivots = []
    for pivot in pivots:
        for name in pivot.field_names:
            if name not in dimensions_by_name:
                hint = format_suggestion(name, dimensions, "Add it to `dimensions`.")
                raise Problem(f"A pivot names {name}, which is not a dimension of the report.", hint)
        names = tuple(dimensions_by_name[name] for name in pivot.field_names)
        orders = _resolve_orders(pivot.order_by, fields_by_name) or tuple(top_order)
        for order in orders:
            if order.field in dimensions and order.field not in names:
                raise Problem(
                    f"The pivot of {', '.join(names)} cannot be sorted by {order.field}.",
                    "Sort it by a metric, or by one of its own field_names.",
                )
        resolved_pivots.append(pivot.model_copy(update={"field_names": names, "order_by": orders}))
    pivoted_names = [name for pivot in resolved_pivots for name in pivot.field_names]
    _reject_duplicates("pivot field", pivoted_names, "Put each dimension in one pivot.")
    if pivots and (other_names := [name for name in dimensions if name not in pivoted_names]):
        raise Problem(f"The dimension {other_names[0]} is in no pivot.", "Put each dimension in one pivot.")
    if (row_count := prod(pivot.limit for pivot in pivots)) > MAX_PIVOT_ROWS:
        raise Problem(
            f"The product of the pivots' limits is {row_count:,}, but GA allows {MAX_PIVOT_ROWS:,}.", "Lower a limit."
        )
    return tuple(resolved_pivots)


def _resolve_field_name(field_name: str, catalog: FieldCatalog, kind: str) -> str:
    valid_names = catalog.metrics if kind == "metric" else catalog.dimensions
    name = catalog.resolve_name(field_name)
    if name and name in valid_names:
        return name
    if name:
        actual_kind = "dimension" if kind == "metric" else "metric"
        raise Problem(f"{field_name} is a {actual_kind}, not a {kind}.", f"Move it to `{actual_kind}s`.")
    unprefixed_name = field_name.removeprefix("ga:")
    hint = format_suggestion(unprefixed_name, valid_names, "See `webfunnel fields`.")
    if ":" in unprefixed_name:
        hint += " Register it in GA under Admin > Custom definitions."
    raise Problem(f"The property has no {kind} called {field_name}.", hint)


def _resolve_orders(orders: Sequence[Order], fields_by_name: Mapping[str, str]) -> tuple[Order, ...]:
    for order in orders:
        if order.field not in fields_by_name:
            hint = format_suggestion(order.field, fields_by_name, "Add it to `dimensions` or `metrics`.")
            raise Problem(f"order_by names {order.field}, which is not in the report.", hint)
    _reject_duplicates("sort field", [fields_by_name[order.field] for order in orders], "Remove one.")
    return tuple(Order(field=fields_by_name[order.field], desc=order.desc) for order in orders)


def _reject_duplicates(kind: str, names: list[str], hint: str) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise Problem(f"The report has the {kind} {duplicates[0]} twice.", hint)
