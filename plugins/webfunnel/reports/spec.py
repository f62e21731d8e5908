"""A report's definition in the settings."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_snake

from webfunnel.dates import DAY, EARLIEST_DATE, DateRange
from webfunnel.ga4.periods import COHORT_WEEK
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.settings.named_entries import Listed, NamedEntries, load_presets, parse_entry_with_presets, read_entries
from webfunnel.settings.validation import Section
from webfunnel.settings.values import PROPERTY_ID_HINT, IsoDate, PropertyId

ColumnType = Literal["text", "integer", "numeric", "float", "boolean", "date", "timestamp"]
RELATIVE_DATE = re.compile(r"(\d{1,4})daysAgo|(yesterday)|today", re.IGNORECASE)
API_KEY = re.compile(r"[a-z]+([A-Z][a-z]+)+|order_bys")
DATE_HINT = f"Give YYYY-MM-DD from {EARLIEST_DATE} on, NdaysAgo, yesterday or today."
LIST_HINT = "See `webfunnel report --list`."
LOAD_KIND = "report"
PRESETS_PACKAGE = "webfunnel.reports"
TOTALS_SUFFIX = "__totals"  # a report's own name cannot have two underscores in a row
COHORT_METRICS = ("cohortActiveUsers", "cohortTotalUsers")


def resolve_date(text: str, today: date) -> date:
    """Return the date that `text` names: YYYY-MM-DD, NdaysAgo, yesterday or today. Raise ValueError otherwise."""
    if relative := RELATIVE_DATE.fullmatch(text):
        return max(EARLIEST_DATE, today - DAY * int(relative[1] or bool(relative[2])))
    if (day := date.fromisoformat(text)) < EARLIEST_DATE:
        raise ValueError(f"{day} is before {EARLIEST_DATE}")
    return day


def _validate_date(text: str) -> str:
    resolve_date(text, EARLIEST_DATE)
    return text


def _convert_api_keys(values: Any) -> Any:
    """Return a mapping with the Data API's keys, in camelCase or snake_case, replaced by those of the settings."""
    if not isinstance(values, dict):
        return values
    converted_values = {}
    for key, value in values.items():
        name = to_snake(key).replace("order_bys", "order_by") if API_KEY.fullmatch(str(key)) else key
        converted_values[key if name in values else name] = value  # a key in both forms stays unknown
    return converted_values


class ApiSection(Section):
    """A section whose keys may also be written as in the Data API's samples."""

    @model_validator(mode="before")
    @classmethod
    def _accept_api_keys(cls, values: object) -> object:
        return _convert_api_keys(values)


class FieldSpec(Section):
    name: str = Field(description="Name a GA4 field: see `webfunnel fields`.")
    column: str | None = Field(None, pattern=r"^[^\x00-\x1f]+$", description="Give a column name.")
    type: ColumnType | None = None
    format: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


class MetricSpec(FieldSpec):
    expression: str | None = Field(
        None, max_length=500, description="Give a formula of up to 500 characters, such as screenPageViews/sessions."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        name, separator, expression = value.partition("=")
        return {"name": name.strip(), "expression": expression or " "} if separator else {"name": value}


class DateRangeSpec(ApiSection):
    name: str | None = Field(None, pattern=r"^[^\x00-\x1f]{1,100}$", description="Give a short name.")
    start_date: Annotated[str, AfterValidator(_validate_date)] = Field(description=DATE_HINT)
    end_date: Annotated[str, AfterValidator(_validate_date)] = Field("yesterday", description=DATE_HINT)

    @property
    def is_fixed(self) -> bool:
        return not any(RELATIVE_DATE.fullmatch(day) for day in (self.start_date, self.end_date))

    def resolve_dates(self, today: date) -> DateRange:
        """Return the range's dates, with relative ones counted from `today`."""
        dates = DateRange(resolve_date(self.start_date, today), resolve_date(self.end_date, today))
        if not dates:
            raise Problem(
                f"A date range starts on {dates.first}, after its end, {dates.last}.", "Swap start_date and end_date."
            )
        return dates


class Order(Section):
    field: str = Field(description="Name one of the report's fields.")
    desc: bool = False

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: object) -> object:
        if isinstance(value, str) and (parts := re.fullmatch(r"(-?)(\S+)(?:\s+(asc|desc))?", value, re.IGNORECASE)):
            return {"field": parts[2], "desc": bool(parts[1]) or (parts[3] or "").lower() == "desc"}
        match _convert_api_keys(value):
            case {"metric": {**field}, **options} | {"dimension": {**field}, **options} if len(field) == 1:
                return {"field": next(iter(field.values())), **options}  # the Data API's `OrderBy`
        return value


class PivotSpec(ApiSection):
    field_names: Annotated[tuple[str, ...], Listed] = Field(min_length=1, description="List the pivot's dimensions.")
    limit: int = Field(ge=1, description="Give each pivot the number of values to keep, such as country:10.")
    offset: int = Field(0, ge=0, description="Give the number of values to skip.")
    order_by: Annotated[tuple[Order, ...], Listed] = ()

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        field_names, _, limit = value.rpartition(":")
        return {"field_names": field_names, "limit": limit} if limit.strip().isdigit() else {"field_names": value}


class CohortSpec(Section):
    granularity: Literal["daily", "weekly", "monthly"] = Field("weekly", description="Use daily, weekly or monthly.")
    periods: int = Field(12, ge=1, le=120, description="Give the number of periods to follow a cohort for: 1 to 120.")

    @model_validator(mode="before")
    @classmethod
    def _expand_granularity(cls, value: object) -> object:
        return {"granularity": value} if isinstance(value, str) else value

    @property
    def unit(self) -> str:
        return {"daily": "day", "weekly": "week", "monthly": "month"}[self.granularity]

    @property
    def time_dimension(self) -> str:
        """The dimension of `ga4.periods` whose periods are the cohorts."""
        return {"daily": "date", "weekly": COHORT_WEEK, "monthly": "yearMonth"}[self.granularity]

    @property
    def max_period_days(self) -> int:
        return {"daily": 1, "weekly": 7, "monthly": 31}[self.granularity]

    @property
    def dimension_names(self) -> tuple[str, str]:
        """The GA4 dimensions of a row's cohort, and of the number of periods since."""
        return "cohort", f"cohortNth{self.unit.title()}"


class ReportSpec(Section):
    name: str = Field(
        pattern=r"^[a-z0-9]+(_[a-z0-9]+)*$",
        max_length=48,
        description="Use up to 48 lower-case letters, digits and single underscores.",
    )
    dimensions: Annotated[tuple[FieldSpec, ...], Listed] = Field((), max_length=9, description="GA allows 9.")
    metrics: Annotated[tuple[MetricSpec, ...], Listed] = Field((), max_length=10, description="GA allows 10.")
    date_ranges: Annotated[tuple[DateRangeSpec, ...], Listed] = Field((), max_length=4, description="List up to 4.")
    filter: Any = None
    dimension_filter: Any = None
    metric_filter: Any = None
    order_by: Annotated[tuple[Order, ...], Listed] = ()
    limit: int = Field(0, ge=0, description="Give a number of rows, or 0 for all.")
    cohort: CohortSpec | None = Field(None, description="Use daily, weekly or monthly.")
    pivots: Annotated[tuple[PivotSpec, ...], Listed] = ()
    totals: bool = Field(False, description="Use true or false.")
    page_size: int = Field(50_000, ge=1, le=250_000, description="Give a number from 1 to 250000.")
    lookback_days: int = Field(
        14, ge=3, le=1_000, description="Give a number from 3 to 1000: GA revises data for 2 days."
    )
    history_start: IsoDate | None = Field(None, description=f"Give a YYYY-MM-DD date from {EARLIEST_DATE} on.")
    property_id: Annotated[tuple[PropertyId, ...], Listed] = Field((), description=PROPERTY_ID_HINT)

    @property
    def table(self) -> str:
        return f"report_{self.name}"

    @property
    def is_totals(self) -> bool:
        """Whether this is the spec of another report's totals, from `read_table_specs`."""
        return self.name.endswith(TOTALS_SUFFIX)

    def get_property_ids(self, settings: Settings) -> list[int]:
        """Return the report's distinct property ids, or else the default one."""
        return list(dict.fromkeys(self.property_id)) or [settings.property_id]


def parse_report_spec(entry: Any, location: str) -> ReportSpec:
    """Return the spec of `entry`. One without fields names a preset, which its other keys override."""
    entry = _convert_api_keys(entry)
    if isinstance(entry, dict) and entry.get("cohort") and not entry.get("metrics"):
        is_preset = str(entry.get("name")) in load_presets(PRESETS_PACKAGE) and not entry.get("dimensions")
        entry = entry if is_preset else entry | {"metrics": COHORT_METRICS}
    spec = parse_entry_with_presets(
        ReportSpec,
        entry,
        location,
        package=PRESETS_PACKAGE,
        defining_keys=("dimensions", "metrics"),
        list_hint=LIST_HINT,
    )
    if spec.pivots and not spec.dimensions:
        names = dict.fromkeys(name for pivot in spec.pivots for name in pivot.field_names)
        return spec.model_copy(update={"dimensions": tuple(FieldSpec(name=name) for name in names)})
    return spec


def read_report_specs(settings: Settings) -> NamedEntries[ReportSpec]:
    """Return each report in the settings, or its error, by name."""
    return read_entries(settings, settings.reports, parse_report_spec, noun="report", list_hint=LIST_HINT)


def read_table_specs(settings: Settings) -> NamedEntries[ReportSpec]:
    """Return the reports in the settings and, as reports of their own, the totals of those that have `totals`."""
    specs = read_report_specs(settings)
    for name, spec in list(specs.items()):
        if isinstance(spec, ReportSpec) and spec.totals:
            specs[name + TOTALS_SUFFIX] = spec.model_copy(update={"name": name + TOTALS_SUFFIX})
    return specs
