"""Funnels: the number of users who reached each step, their times to convert, and the users themselves."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

from webfunnel.analyses.breakdowns import NOT_REACHED_LABEL, OTHER_LABEL, format_label
from webfunnel.analyses.conditions import can_overlap, parse_event_filter
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.funnel_steps import FunnelSteps
from webfunnel.analyses.measures import round_amount
from webfunnel.analyses.query_builder import ORDER_COLUMNS, QueryBuilder
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import Funnel, Granularity, list_keys
from webfunnel.dates import DAY, DateRange, get_calendar_period
from webfunnel.engines.dialects import DUCKDB, quote_date
from webfunnel.funnel.proportions import compute_wilson_interval
from webfunnel.problems import Problem

if TYPE_CHECKING:
    import pyarrow as pa

# Above this, DuckDB would spill many times the events' size to disk, so the users are partitioned.
MAX_EVENTS_IN_MEMORY = 25_000_000
OPEN_WINDOW_NOTE = "The latest entries' window includes dates that are not final, so later steps may still increase."
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Group(NamedTuple):
    """The key of one funnel in the result. None means all entry dates, or all breakdown values."""

    entry_date: date | None = None
    breakdown: str | None = None


class _StepMetrics(NamedTuple):
    user_count: int = 0
    amount: float | None = 0
    median_seconds: float | None = None
    p90_seconds: float | None = None


_EMPTY_STEP_METRICS = _StepMetrics()


def compute_funnel(source: StoredEvents, spec: Funnel) -> AnalysisResult:
    """Return one row per step or, if `spec` requests them, per bin of the histogram or per user."""
    query = FunnelQuery(source, spec)
    if spec.histogram:
        return query.compute_histogram(spec.trend_period)
    if spec.reached is not None or spec.dropped is not None:
        return query.list_users(spec.trend_period)
    return query.compute_steps(spec.trend_period)


@dataclass
class FunnelQuery:
    """A funnel that is compiled once, and can then be run for its steps, its histogram and its users.

    Each method's `per` repeats the funnel for each day, week or month of entry.
    """

    source: StoredEvents
    spec: Funnel

    def __post_init__(self) -> None:
        spec, field_map = self.spec, self.source.field_map
        self._builder = builder = QueryBuilder(self.source, spec, ORDER_COLUMNS)
        self._steps = steps = FunnelSteps(spec, field_map)
        # The conditions may refer to `item`. The predicates are over events.
        conditions = list(map(builder.compile_condition, steps.expressions))
        any_step = f"({' or '.join(conditions)})"
        where = builder.compile_condition(parse_event_filter(spec.where, field_map))
        exclusions = [str(builder.compile_selectors(rule.events)) for rule in steps.exclusions]
        self._is_relevant = f"({' or '.join([builder.match_any_item(any_step), *exclusions])})"
        if not spec.strict:
            excluded_events = [event for rule in steps.exclusions for event in rule.events]
            # A duplicate of an event could otherwise take a second step, or end the attempt that the event began.
            allows_duplicates = not (excluded_events or can_overlap(steps.expressions))
            builder.restrict_rows([*steps.expressions, *excluded_events], allows_duplicates=allows_duplicates)
        first_time_steps = sorted({steps.resolve_step("first_time", step) for step in spec.first_time})
        self._first_time_predicates = {step: builder.match_any_item(conditions[step - 1]) for step in first_time_steps}
        for step in first_time_steps:
            conditions[step - 1] = f"(is_first_time_{step} and {conditions[step - 1]})"
        entry = f"({' or '.join(conditions if spec.order == 'any' else conditions[:1])}) and {where}"
        by_step = steps.entry_step if spec.by_step is None else steps.resolve_step("by_step", spec.by_step)
        by_condition = entry if by_step == steps.entry_step else conditions[by_step - 1]
        self._held_values = list(map(builder.compile_identifier, list_keys(spec.hold)))
        self._measure = builder.compile_measure(spec.sum) if spec.sum else None
        self._user_selection = self._resolve_user_selection()
        self._variables = {
            "step_predicates": list(map(builder.match_any_item, conditions)),
            "exclusion_predicates": exclusions,
            "is_entry": f"{builder.match_any_item(entry)} and date <= {quote_date(builder.date_range.last)}",
            "is_relevant": "true" if spec.strict else self._is_relevant,
            "holds_value": bool(spec.hold),
            "breakdown": spec.by and builder.select_first_item(builder.compile_breakdown(spec.by), by_condition),
            "is_breakdown_step": builder.match_any_item(by_condition),
            "by_step": by_step,
            "not_reached_label": NOT_REACHED_LABEL,
            "amount": self._measure and builder.compile_amount(self._measure, any_step),
            "window_micros": None if spec.window is None else spec.window // timedelta(microseconds=1),
            "steps": steps,
            "spec": spec,
        }

    def compute_steps(self, per: Granularity | None) -> AnalysisResult:
        """Return one row per step, for all users and then for each breakdown value."""
        spec, builder = self.spec, self._builder
        groups: dict[_Group, dict[int, _StepMetrics]] = {
            _Group(start): {} for start in ([period.first for period in builder.list_periods(per)] if per else [None])
        }
        for entry_date, breakdown, step, *metrics in self._fetch_step_rows(per):
            groups.setdefault(_Group(entry_date, format_label(breakdown)), {})[step] = _StepMetrics(*metrics)
        rows = [
            row
            for group in sorted(groups, key=lambda group: self._get_sort_key(group, groups[group]))
            for row in self._iter_step_rows(group, groups[group], per)
        ]
        columns = (
            {"step": "int64", "name": "string", "users": "int64"}
            | {"conversion": "double", "conversion_from_first": "double"}
            | ({"conversion_low": "double", "conversion_high": "double"} if spec.intervals else {})
            | ({"sum": "double"} if spec.sum else {})
            | ({"median_seconds": "double", "p90_seconds": "double"} if spec.times else {})
            | ({"window_open": "bool"} if per else {})
        )
        return self._build_result(columns, rows, per)

    def compute_histogram(self, per: Granularity | None) -> AnalysisResult:
        """Return the number of users in each of `spec.histogram` equal ranges of time from entry to the last step."""
        bin_count = self.spec.histogram or 1
        variables = {"last_step": self._steps.required[-1], "bin_count": bin_count}
        query = self._builder.render_query("funnel_histogram", user_steps=self._select_grouped_steps(per), **variables)
        counts = self._builder.engine.fetch_rows(query)
        groups: dict[_Group, Counter[int]] = {}
        for entry_date, breakdown, bin_index, _, user_count in counts:
            groups.setdefault(_Group(entry_date, format_label(breakdown)), Counter())[bin_index] = user_count
        bin_seconds = counts[0][3] if counts else 0
        rows = [
            group._asdict()
            | {"from_seconds": index * bin_seconds, "to_seconds": (index + 1) * bin_seconds}
            | {"users": groups[group][index]}
            for group in sorted(
                groups, key=lambda group: self._get_sort_key(group, {1: _StepMetrics(groups[group].total())})
            )
            for index in range(bin_count)
        ]
        return self._build_result({"from_seconds": "int64", "to_seconds": "int64", "users": "int64"}, rows, per)

    def list_users(self, per: Granularity | None) -> AnalysisResult:
        """Return one row per user whom `spec.reached` or `spec.dropped` selects, with times in UTC."""
        query = self._builder.render_query("funnel_users", user_steps=self._select_user_steps(per, with_users=True))
        rows = [
            {"entry_date": entry_date, "breakdown": format_label(breakdown), "user": user, "furthest_step": step}
            | {"entered_at": _convert_micros(entry_micros), "furthest_step_at": _convert_micros(last_micros)}
            for entry_date, user, breakdown, step, entry_micros, last_micros in self._builder.engine.fetch_rows(query)
        ]
        columns = {"user": "string", "furthest_step": "int64"}
        return self._build_result(columns | dict.fromkeys(["entered_at", "furthest_step_at"], "timestamp"), rows, per)

    def iter_user_steps(self) -> Iterator["pa.RecordBatch"]:
        """Yield a row per step of each selected user's deepest attempt: user_key, step, reached_at, furthest_step."""
        reached_at = self._builder.dialect.sql.micros_to_timestamp("event_micros")
        columns = f"user_key, step, {reached_at} as reached_at, furthest_step"
        for subquery in self._render_partitions("funnel_user_steps", None, with_users=True):
            yield from self._builder.engine.iter_batches(f"select {columns} from {subquery}")

    def _resolve_user_selection(self) -> tuple[int, int | None] | None:
        """Return the step that a listed user has reached and the step, if any, that the user has not."""
        if self.spec.reached is not None:
            return self._steps.resolve_step("reached", self.spec.reached), None
        if self.spec.dropped is None:
            return None
        if (step := self._steps.resolve_step("dropped", self.spec.dropped)) == 1:
            raise Problem("dropped cannot be the first step, which every user has reached.", "Name a later step.")
        return self._steps.get_previous_step(step), step

    def _fetch_step_rows(self, per: Granularity | None) -> list[tuple[Any, ...]]:
        """Return the entry date, the breakdown value, the step, and the leading fields of `_StepMetrics`."""
        spec, builder = self.spec, self._builder
        if spec.by or spec.times or spec.sum or spec.optional or spec.order == "any":
            variables = {"user_steps": self._select_grouped_steps(per), "times": spec.times}
            return builder.engine.fetch_rows(builder.render_query("funnel_details", **variables))
        user_counts = Counter[tuple[date | None, int]]()
        for subquery in self._render_partitions("funnel_counts", per):
            for entry_date, step, user_count in builder.engine.fetch_rows(subquery):
                user_counts[entry_date, step] += user_count
        return [(entry_date, None, step, user_count) for (entry_date, step), user_count in user_counts.items()]

    def _select_grouped_steps(self, per: Granularity | None) -> str:
        """Return the rows of `_select_user_steps`, once for all users and once for their breakdown value."""
        variables = {"user_steps": self._select_user_steps(per), "spec": self.spec, "other_label": OTHER_LABEL}
        return self._builder.render_subquery("funnel_groups", **variables)

    def _select_user_steps(self, per: Granularity | None, *, with_users: bool = False) -> str:
        """Return a table expression with the rows of `funnel_user_steps.sql`."""
        first_partition, *other_partitions = self._render_partitions("funnel_user_steps", per, with_users=with_users)
        if not other_partitions:
            return first_partition
        # Percentiles cannot be merged, so all partitions go into one table first.
        self._builder.engine.fetch_rows(f"create or replace temp table all_user_steps as from {first_partition}")
        for subquery in other_partitions:
            self._builder.engine.fetch_rows(f"insert into all_user_steps from {subquery}")
        return "all_user_steps"

    def _render_partitions(self, template: str, per: Granularity | None, *, with_users: bool = False) -> list[str]:
        """Return a template that includes `funnel.sql`, as one table expression per user partition."""
        builder, spec = self._builder, self.spec
        # Without these rules an earlier event is always at least as good, so attempts need not be told apart.
        merges_attempts = template == "funnel_counts" and not (spec.strict or self._steps.exclusions)
        variables = self._variables | {
            "events": self._events_table,
            "entry_period": per and builder.compile_period(per),
            "merges_attempts": merges_attempts,
            "packs_position": merges_attempts and self._can_pack_position,
            "with_users": with_users,
            "user_selection": self._user_selection if with_users else None,
        }
        return [
            builder.render_subquery(template, user_partition=partition, **variables)
            for partition in self._user_partitions
        ]

    @cached_property
    def _events_table(self) -> str:
        """The events that can take part, with `is_first_time_N` and `held_value` if the options need them."""
        builder, table = self._builder, self._builder.events_table
        if self._measure:
            builder.validate_currency(self._measure, self._is_relevant)
        if predicates := self._first_time_predicates:
            table = builder.render_subquery("first_times", predicates=predicates, first_day=builder.date_range.first)
        if self._held_values:
            value = f"({' || chr(31) || '.join(self._held_values)})"
            table = builder.render_subquery(
                "held_values", events=table, value=value, per_item=builder.reads_item(value)
            )
        return table

    @cached_property
    def _user_partitions(self) -> list[str]:
        if self._builder.dialect is not DUCKDB:
            return self._builder.partition_users(1)
        [(event_count,)] = self._builder.engine.fetch_rows(f"select count(*) from {self._builder.stored_table}")
        return self._builder.partition_users(1 + event_count // MAX_EVENTS_IN_MEMORY)

    @cached_property
    def _events_without_user(self) -> int:
        return self._builder.count_events_without_user(self._is_relevant)

    @cached_property
    def _can_pack_position(self) -> bool:
        """Whether one integer can order the events. Tied events then share a position, so none may match two steps."""
        builder = self._builder
        if builder.dialect is not DUCKDB or can_overlap(self._steps.expressions):
            return False
        return not builder.engine.fetch_rows(builder.macros.find_position_overflow(builder.stored_table))

    def _is_window_open(self, entry_dates: DateRange) -> bool:
        """Return whether the window of an entry on one of `entry_dates` includes a missing or provisional date."""
        if (window := self.spec.window) is None:
            return False
        window_dates = DateRange(entry_dates.first, entry_dates.last + ceil(window / DAY) * DAY)
        return not self._builder.final_dates.issuperset(window_dates)

    def _get_entry_dates(self, entry_date: date | None, per: Granularity | None) -> DateRange:
        """Return the dates of a trend's period within the analysis's period, or else the latter's last date."""
        date_range = self._builder.date_range
        if not (entry_date and per):
            return DateRange(date_range.last, date_range.last)
        period = get_calendar_period(per, entry_date, self.source.first_weekday)
        return DateRange(max(period.first, date_range.first), min(period.last, date_range.last))

    def _get_sort_key(self, group: _Group, metrics_by_step: dict[int, _StepMetrics]) -> tuple[object, ...]:
        """Sort by entry date; then all users first, the breakdown values by `spec.sort`, and `(other)` last."""
        entry_count = metrics_by_step.get(1, _EMPTY_STEP_METRICS).user_count
        last_count = metrics_by_step.get(self._steps.required[-1], _EMPTY_STEP_METRICS).user_count
        ranks = {"users": [-entry_count], "conversion": [-last_count / (entry_count or 1), -entry_count], "value": []}
        is_value, is_other = group.breakdown is not None, group.breakdown == OTHER_LABEL
        return group.entry_date or date.min, is_value, is_other, ranks[self.spec.sort], group.breakdown or ""

    def _iter_step_rows(
        self, group: _Group, metrics_by_step: dict[int, _StepMetrics], per: Granularity | None
    ) -> Iterator[dict[str, Any]]:
        entry_count = metrics_by_step.get(1, _EMPTY_STEP_METRICS).user_count
        is_window_open = self._is_window_open(self._get_entry_dates(group.entry_date, per))
        for step in self._steps.numbers:
            user_count, amount, median_seconds, p90_seconds = metrics_by_step.get(step, _EMPTY_STEP_METRICS)
            previous_count = metrics_by_step.get(self._steps.get_previous_step(step), _EMPTY_STEP_METRICS).user_count
            has_interval = self.spec.intervals and step > 1 and entry_count
            low, high = compute_wilson_interval(user_count, entry_count) if has_interval else (None, None)
            yield group._asdict() | {
                "step": step,
                "name": self._steps.get_row_name(step),
                "optional": step in self._steps.optional if self.spec.optional else None,
                "users": user_count,
                "conversion": user_count / previous_count if previous_count else None,
                "conversion_from_first": user_count / entry_count if entry_count else None,
                "conversion_low": low,
                "conversion_high": high,
                "sum": round_amount(amount) if self.spec.sum else None,
                "median_seconds": median_seconds,
                "p90_seconds": p90_seconds,
                "window_open": is_window_open,
            }

    def _build_result(
        self, columns: dict[str, str], rows: list[dict[str, Any]], per: Granularity | None
    ) -> AnalysisResult:
        builder = self._builder
        notes = builder.format_partial_periods(per) if per else []
        if self._is_window_open(self._get_entry_dates(None, None)):
            notes.append(OPEN_WINDOW_NOTE)
        if self.spec.first_time:
            notes.append(f"A first time is the first since {self.source.days[0]}, when the events start.")
        group_columns = ({"entry_date": "date32"} if per else {}) | ({"breakdown": "string"} if self.spec.by else {})
        return builder.build_result(group_columns | columns, rows, self._events_without_user, notes)


def _convert_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)
