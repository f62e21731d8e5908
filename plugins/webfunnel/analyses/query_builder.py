"""What every analysis's queries share: the dates and columns read, the counted unit, and the data-quality notes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from webfunnel.analyses.breakdowns import compile_key, compile_keys, replace_null
from webfunnel.analyses.conditions import compile_expression, list_event_names, parse_event_filter, parse_selector
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.fields import FIELD_NAMES, SESSION_KEY, Field, format_nearest_names, resolve_field
from webfunnel.analyses.measures import (
    LOCAL_AMOUNT_FIELDS,
    MEASURE_NAMES,
    PURCHASE_EVENTS,
    TRANSACTION_COLUMNS,
    TRANSACTION_LOOKBACK_DAYS,
    Measure,
    find_measure,
)
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import AnalysisSpec, EventSelector, Granularity, Keys
from webfunnel.analyses.validation import validate_custom_field, validate_event_names
from webfunnel.dates import (
    DAY,
    EARLIEST_DATE,
    DateRange,
    format_date_ranges,
    get_calendar_period,
    group_consecutive_dates,
)
from webfunnel.engines.dialects import DUCKDB, Dialect, quote_date
from webfunnel.engines.store_format import ADDED_COLUMNS
from webfunnel.export.flatten import DERIVED_SESSION_COLUMNS
from webfunnel.export.raw_export import ALL_ROWS, RowSelection
from webfunnel.export.sessions import SESSION_COLUMNS, select_events
from webfunnel.filters import Expression, iter_conditions
from webfunnel.filters.expression import NOT_SET
from webfunnel.problems import Problem

ORDER_COLUMNS = ("event_timestamp", "batch_page_id", "batch_ordering_id", "batch_event_index")
# The engines differ in where they sort nulls, which must come first.
EVENT_ORDER = ["event_timestamp", *(f"coalesce({column}, {1 - 2**63})" for column in ORDER_COLUMNS[1:])]
IS_TRANSACTION = f"(event_name in {DUCKDB.quote_strings(PURCHASE_EVENTS)} and not is_repeated_transaction)"
_REQUIRED_COLUMNS = ("date", "event_name", "provisional", "session_source_guessed", "store_format")
_CHANNEL_COLUMN = "session_default_channel_group"
_COLUMNS_MISSING_FROM_FORMAT_1 = {*ADDED_COLUMNS, "is_engaged_session", _CHANNEL_COLUMN} - {"store_format"}


class FlaggedDates(NamedTuple):
    """The dates read that have each data-quality flag."""

    provisional: list[date]
    inferred_session_source: list[date]
    derived_channel: list[date]
    missing_fields: list[date]


@cache
def load_macros(dialect: Dialect) -> Any:
    """Return the macros of `analyses_duckdb.sql` or `analyses_bigquery.sql`, as functions that return SQL."""
    return replace(dialect, name=f"analyses_{dialect.name}").sql


@dataclass
class QueryBuilder:
    """Builds the SQL of one analysis.

    The `compile_*` methods record the columns and event names that they see. Call them all before the first use of
    `events_table`, which selects and validates only what has been recorded.

    SQL that reads an item's field refers to `item`. It becomes SQL over an event by `match_any_item`,
    `select_first_item` or `compile_amount`.
    """

    source: StoredEvents
    spec: AnalysisSpec
    extra_columns: tuple[str, ...] = ()
    _columns: set[str] = field(default_factory=set)
    _fields: dict[str, Field] = field(default_factory=dict)
    _item_expressions: set[str] = field(default_factory=set)
    _expressions: list[Expression | None] = field(default_factory=list)
    _marks_transactions: bool = False
    _rows: RowSelection = ALL_ROWS

    def __post_init__(self) -> None:
        self.engine, self.dialect, stored_dates = self.source.engine, self.source.engine.dialect, self.source.days
        self.macros = load_macros(self.dialect)
        last_day = self.spec.last_day or stored_dates[-1]
        requested_range = DateRange(self.spec.first_day or self.source.get_default_first_day(last_day), last_day)
        if not any(day in requested_range for day in stored_dates):
            stored_range = DateRange(stored_dates[0], stored_dates[-1])
            raise Problem("There are no events in that period.", f"Choose a period within {stored_range}.")
        self.date_range = DateRange(
            max(requested_range.first, EARLIEST_DATE), min(last_day, stored_dates[-1] + 366 * DAY)
        )
        self.scanned_range = DateRange(
            self._extend_start(self.spec.days_before), self.date_range.last + self.spec.days_after * DAY
        )
        self._columns.update(_REQUIRED_COLUMNS, self.extra_columns)
        self._is_stitched = self.spec.user == "stitched" or (self.spec.user == "user_id" and self.spec.stitches_user_id)
        self.user = self._compile_user(self.spec.user)
        """The SQL of the counted unit, which is null if the event has none."""

    def compile_field(self, name: str) -> str:
        """Return the SQL of a field, which is null if the event has no value."""
        if name.startswith("ga:"):
            [condition] = iter_conditions(parse_event_filter(f"{name}=@x", self.source.field_map))
            name = condition.field
        self._fields[name] = event_field = resolve_field(name, self.dialect)
        return self.record_columns(event_field.sql, event_field.columns)

    def record_columns(self, sql: str, columns: Iterable[str]) -> str:
        """Record that `sql` reads `columns`, and return it."""
        self._columns.update(columns := set(columns))
        if "items" in columns:
            self._item_expressions.add(sql)
        return sql

    def compile_breakdown(self, keys: Keys) -> str:
        """Return the SQL of the values of `keys` as one string, which is never null."""
        return compile_keys(keys, self.compile_field, self.dialect)

    def compile_identifier(self, key: str) -> str:
        """Return the SQL of a key, which is null if its value is empty or `(not set)`."""
        return f"nullif(nullif({compile_key(key, self.compile_field, self.dialect)}, ''), '{NOT_SET}')"

    def compile_condition(self, expression: Expression | None) -> str:
        """Return `expression` as a SQL predicate that is never null. It may refer to `item`."""
        self._expressions.append(expression)
        return compile_expression(expression, lambda name: replace_null(self.compile_field(name)), self.dialect)

    def compile_selectors(self, selectors: Iterable[EventSelector]) -> str | None:
        """Return the predicate for events that match any of `selectors`, or None if there are no selectors."""
        return self.match_any_item(self.compile_selection(selectors, None)) if selectors else None

    def compile_selection(self, events: Iterable[EventSelector], where: EventSelector | None) -> str:
        """Return the predicate of the options `events` and `where` together. It may refer to `item`."""
        predicates = [self.compile_condition(parse_selector(selector, self.source.field_map)) for selector in events]
        where_predicate = self.compile_condition(parse_event_filter(where, self.source.field_map))
        return f"(({' or '.join(predicates) or 'true'}) and {where_predicate})"

    def restrict_rows(self, events: Iterable[EventSelector | Expression | None], *, allows_duplicates: bool) -> None:
        """Record that only `events` matter, and whether exact duplicates do not. Raw files are then read faster.

        None among `events`, or an empty `events`, stands for every event.
        """
        field_map = self.source.field_map
        expressions = (
            parse_selector(event, field_map) if isinstance(event, str | Mapping) else event for event in events
        )
        self._rows = RowSelection(list_event_names(expressions), allows_duplicates)

    def compile_measure(self, name: str) -> Measure:
        """Return the measure `name`, or else the numeric value of that key. It adds `is_repeated_transaction`."""
        self._marks_transactions = True
        if not (measure := find_measure(name)):
            if name.isidentifier() and name not in FIELD_NAMES:
                hint = f"Use {', '.join(MEASURE_NAMES)}, or a numeric parameter as customEvent:name."
                raise Problem(f"sum cannot be {name!r}.", hint)
            text = compile_key(name, self.compile_field, self.dialect)
            number = self.dialect.sql.try_cast(text, self.dialect.sql.float())
            is_local = any(field_name in name for field_name in LOCAL_AMOUNT_FIELDS)
            measure = Measure(f"if(abs({number}) < 1e300, {number}, null)", is_local=is_local)  # NaN is not a number
        self.record_columns(measure.sql, measure.columns)
        self._columns.update(TRANSACTION_COLUMNS, ORDER_COLUMNS)
        self._columns.update(["currency_code"] if measure.is_local else [])
        return measure

    def compile_amount(self, measure: Measure, item_condition: str) -> str:
        """Return the SQL of an event's amount. An item's amount is summed over the items that match `item_condition`.

        It is 0 for a repeated transaction, and null on a date that was stored without the measure's column.
        """
        amount = self.macros.sum_items(measure.sql, item_condition) if self.reads_item(measure.sql) else measure.sql
        is_counted = IS_TRANSACTION if measure.is_revenue else "not is_repeated_transaction"
        amount = f"if({is_counted}, coalesce({amount}, 0), 0)"
        is_missing = self.reads_item(measure.sql) or not _COLUMNS_MISSING_FROM_FORMAT_1.isdisjoint(measure.columns)
        return f"if(store_format is null, null, {amount})" if is_missing else amount

    def validate_currency(self, measure: Measure, predicate: str) -> None:
        """Raise `Problem` if `measure` is local, and the events that match `predicate` have several currencies."""
        if not measure.is_local:
            return
        predicate = f"{predicate} and currency_code <> ''"
        query = f"select distinct upper(currency_code) from {self.events_table} where {predicate}"
        if len(currencies := sorted(code for (code,) in self.engine.fetch_rows(query))) > 1:
            raise Problem(
                f"The amounts are in several currencies ({', '.join(currencies[:5])}), so they cannot be summed.",
                "Sum purchaseRevenue, which is in USD. Or filter on currencyCode, or group a segment or top by it.",
            )

    def reads_item(self, sql: str) -> bool:
        """Return whether `sql`, which is built from the results of the `compile_*` methods, refers to `item`."""
        return any(item_expression in sql for item_expression in self._item_expressions)

    def match_any_item(self, condition: str) -> str:
        """Return the predicate for events of which any one item matches `condition`."""
        return str(self.macros.has_item(condition)) if self.reads_item(condition) else condition

    def select_first_item(self, value: str, condition: str) -> str:
        """Return the SQL of `value` for the first of an event's items that matches `condition`."""
        return str(self.macros.get_first_item_value(value, condition)) if self.reads_item(value) else value

    def list_periods(self, per: Granularity) -> list[DateRange]:
        """Return the calendar periods that have a stored date in `date_range`, in order."""
        days = (day for day in self.source.days if day in self.date_range)
        return sorted({get_calendar_period(per, day, self.source.first_weekday) for day in days})

    def compile_period(self, per: Granularity) -> str:
        """Return the SQL of the first date of an event's calendar period."""
        if per == "day":
            return "date"
        starts = [quote_date(period.first) for period in reversed(self.list_periods(per))]
        return f"case {' '.join(f'when date >= {start} then {start}' for start in starts)} end"

    def format_partial_periods(self, per: Granularity) -> list[str]:
        """Return a note for each calendar period that extends beyond `date_range`."""
        first, last = self.date_range.first, self.date_range.last
        return [
            f"The {per} of {period.first} is partial: it counts "
            f"{DateRange(max(period.first, first), min(period.last, last))}."
            for period in self.list_periods(per)
            if period.first < first or period.last > last
        ]

    @cached_property
    def stored_table(self) -> str:
        """The recorded columns of at least `scanned_range`. The first access validates event and parameter names."""
        if _CHANNEL_COLUMN in self._columns:
            self._columns.add("channel_group_derived")
        first_day = self.scanned_range.first
        if self._marks_transactions:
            first_day = min(first_day, self._extend_start(TRANSACTION_LOOKBACK_DAYS))
        read_range = DateRange(first_day, self.scanned_range.last)
        rows = self._rows
        if self._is_stitched or not self._columns.isdisjoint(SESSION_COLUMNS):  # any event can supply these
            rows = rows._replace(event_names=None)
        elif self._marks_transactions and rows.event_names:
            rows = rows._replace(event_names={*rows.event_names, *PURCHASE_EVENTS})
        table = select_events(partial(self.source.prepare_table, rows=rows), self.dialect, read_range, self._columns)
        validate_event_names(self.source, table, self._expressions)
        for name, event_field in self._fields.items():
            validate_custom_field(self.source, table, name, event_field)
        return table

    @cached_property
    def events_table(self) -> str:
        """The events of `scanned_range`, with the columns that are derived from other events, for a FROM clause."""
        table = self.stored_table
        if self._marks_transactions:
            variables = {"purchase_events": PURCHASE_EVENTS, "first_day": self.scanned_range.first}
            table = self.render_subquery("repeated_transactions", events=table, **variables)
        return self.render_subquery("stitched_users", events=table) if self._is_stitched else table

    def render_query(self, template: str, **variables: object) -> str:
        """Return the SQL of a template of `include/sql/events`. Its `events` default to `events_table`."""
        events = variables.pop("events", None) or self.events_table
        shared = {"events": events, "user": self.user, "macros": self.macros, "event_order": EVENT_ORDER}
        return self.dialect.render(template, **shared, **variables)

    def render_subquery(self, template: str, **variables: object) -> str:
        """Return the result of `render_query` as a table expression."""
        return f"(\n{self.render_query(template, **variables)}\n)"

    def partition_users(self, partition_count: int) -> list[str]:
        """Return one predicate per hash partition of the users. Only DuckDB, whose memory is limited, has several."""
        if partition_count == 1 or self.dialect is not DUCKDB:
            return ["true"]
        return [f"hash({self.user}, 0) % {partition_count} = {index}" for index in range(partition_count)]

    def count_events_without_user(self, predicate: str) -> int:
        """Return the number of events from the start of the period on that match `predicate` and have no user."""
        in_period = f"date >= {quote_date(self.date_range.first)}"
        query = f"select count(*) from {self.events_table} where {self.user} is null and {in_period} and {predicate}"
        [(event_count,)] = self.engine.fetch_rows(query)
        return int(event_count)

    @cached_property
    def flagged_dates(self) -> FlaggedDates:
        """The flagged dates of `scanned_range`. A flag applies only if the analysis reads a column that it concerns."""
        predicates = [
            "provisional",
            "session_source_guessed" if DERIVED_SESSION_COLUMNS & self._columns else "false",
            "channel_group_derived" if _CHANNEL_COLUMN in self._columns else "false",
            "store_format is null" if _COLUMNS_MISSING_FROM_FORMAT_1 & self._columns else "false",
        ]
        query = self.render_query("quality_flags", events=self.stored_table, predicates=predicates)
        rows = [row for row in self.engine.fetch_rows(query) if row[0] in self.scanned_range]
        return FlaggedDates(*([day for day, *flags in rows if flags[index]] for index in range(len(predicates))))

    @cached_property
    def final_dates(self) -> set[date]:
        """The stored dates, without the provisional ones in `scanned_range`."""
        return set(self.source.days) - set(self.flagged_dates.provisional)

    def build_result(
        self,
        columns: Mapping[str, str],
        rows: list[dict[str, Any]],
        events_without_user: int,
        notes: Iterable[str] = (),
    ) -> AnalysisResult:
        """Return the result, with the source's notes and the data-quality notes added to `notes`."""
        all_notes = [*self.source.notes, *notes, *self._iter_quality_notes(events_without_user)]
        flagged = self.flagged_dates
        return AnalysisResult(
            columns, rows, self.date_range, all_notes, bool(flagged.provisional), bool(flagged.missing_fields)
        )

    def _extend_start(self, day_count: int) -> date:
        """Return the date `day_count` days before the period, or the first stored date if that is later."""
        first_day = self.date_range.first
        return min(first_day, max(first_day - day_count * DAY, self.source.days[0]))

    def _compile_user(self, name: str) -> str:
        if self._is_stitched:
            self._columns.update(("user_id", "user_pseudo_id"), ORDER_COLUMNS)
            return f"coalesce(user_id, first_user_id{', user_pseudo_id' if name == 'stitched' else ''})"
        if name in ("user_pseudo_id", "user_id"):
            return self.record_columns(name, [name])
        if name.replace("_", "").lower() in ("sessionid", "session", "sessions"):
            return self.record_columns(f"({SESSION_KEY})", ["user_pseudo_id", "session_id"])
        try:
            user = self.compile_identifier(name)
        except Problem:
            if not name.isidentifier():
                raise
            valid_names = {"user_pseudo_id", "user_id", "stitched", *FIELD_NAMES}
            raise Problem(f"user cannot be {name!r}.", format_nearest_names(name, valid_names)) from None
        if self.reads_item(user):
            raise Problem(f"user cannot be {name!r}: an event has several items.", "In a funnel, use hold instead.")
        return user

    def _iter_quality_notes(self, events_without_user: int) -> Iterator[str]:
        stored_dates = set(self.source.days)
        missing_dates = [
            day
            for day in self.scanned_range
            if day not in stored_dates and (day in self.date_range or day < self.source.days[-1])
        ]
        if events_without_user:
            unit = "user id" if self.spec.user == "stitched" else self.spec.user
            hint = " Count `stitched` users to include those who never signed in." if unit == "user_id" else ""
            yield f"Matching events with no {unit}, which count towards no user: {events_without_user:,}.{hint}"
        templates = [
            "There are no events for {}: those days are missing, not zero.",
            "Provisional, because the daily table does not exist yet: {}.",
            "Session sources are approximate, because the export has no last-click record: {}.",
            "Channel groups are derived from source, medium and campaign where the export has none: {}.",
            "Incomplete, because these dates were stored without items, USD revenue, currency, engagement, "
            "app fields and derived channels: {}.",
        ]
        for template, dates in zip(templates, [missing_dates, *self.flagged_dates], strict=True):
            if dates:
                yield template.format(format_date_ranges(group_consecutive_dates(dates)))
