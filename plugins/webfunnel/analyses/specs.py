"""The options of each analysis: their names, types, defaults, help texts and limits.

The Python API passes its keyword arguments to these classes. The commands and the saved analyses generate their
options from `list_options`. They are plain dataclasses, because importing pydantic would slow every command.

The `repr` of a spec is an input of a saved analysis's stored version. Changing the name of a class, or the names or
order of its fields, recomputes every saved analysis of that kind. Declare a new option with `_extension`.
"""

# ruff: noqa: RUF009 (`_extension` returns a dataclass field)

import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from datetime import date, timedelta
from math import ceil
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar, get_args, get_origin

from webfunnel.dates import DAY
from webfunnel.problems import Problem

MAX_STEPS = 20
MAX_DEPTH = 12
MAX_BRANCHES = 1_000
MAX_WINDOW = timedelta(days=366)
MAX_LIMIT = 100_000
MAX_FIELDS = 5
MAX_BINS = 1_000
DEFAULT_DAYS = 30
ALL_HISTORY_DAYS = 36_500

EventSelector = str | Mapping[str, Any]
"""An event name, or a filter as text or as a tree."""
Granularity = Literal["day", "week", "month"]
Keys = str | Sequence[str] | None
"""One or several keys. A key is a field name, or one SQL expression over fields."""
StepReference = str | int
"""The name of a funnel step, or its 1-based number."""
AttributionModel = Literal["first", "last_non_direct", "linear"]
_Default = TypeVar("_Default")

# Options that several analyses have.
_EventsOption = Annotated[Sequence[EventSelector], "Count only events that match any of these. Default: all events."]
_WhereOption = Annotated[EventSelector | None, "A filter that the events must also match."]
_SumOption = Annotated[str | None, "Add the sum of purchaseRevenue, itemRevenue or a numeric field."]
_LimitOption = Annotated[int | None, "Keep this many breakdown values, and merge the rest into (other)."]

_FLAGS = {"first_day": "--from", "last_day": "--to", "events": "--event"}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)")


class NamedStep(NamedTuple):
    """A funnel step with an explicit display name."""

    name: str
    filter: EventSelector
    """Always parsed as a filter, never as an event name. An empty filter matches every event."""


class Exclusion(NamedTuple):
    """An event that ends an attempt only between two of its steps."""

    from_step: StepReference
    to_step: StepReference
    event: EventSelector


class Option(NamedTuple):
    """One field of a spec, which is declared as `name: Annotated[type, help] = default`."""

    name: str
    type: Any
    help: str
    default: Any
    is_extension: bool = False
    """Whether the option is an input of a stored version only when it does not have its default."""

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    @property
    def is_list(self) -> bool:
        """Whether the option takes several values. An option of the type `Keys` also takes a single string."""
        return get_origin(self.type) is Sequence or self.type == Keys

    @property
    def choices(self) -> tuple[str, ...]:
        """The allowed values, or an empty tuple unless the type is a `Literal`, an optional one or a list of them."""
        literals = [member for member in (self.type, *get_args(self.type)) if get_origin(member) is Literal]
        return get_args(literals[0]) if literals else ()

    def validate_value(self, value: Any) -> None:
        """Raise `Problem` if `value` does not have the shape of this option, or is not one of its choices."""
        if self.type == Keys:
            if not isinstance(value, str | Sequence | None) or not all(
                isinstance(key, str) for key in list_keys(value)
            ):
                raise Problem(f"{self.name} cannot be {value!r}.", "Use a field name, or a list of field names.")
            if len(set(keys := list_keys(value))) < len(keys) or len(keys) > MAX_FIELDS:
                raise Problem(f"{self.name} cannot be {value!r}.", f"Name up to {MAX_FIELDS} different fields.")
        elif self.is_list and isinstance(value, str):
            raise Problem(f"{self.name} must be a list, not the string {value!r}.", f"Use [{value!r}].")
        elif not self.is_list and isinstance(value, list | tuple):
            raise Problem(f"{self.name} takes one value, not the list {value!r}.", "Pass one of them.")
        for element in (value if self.is_list else [value]) if self.choices and value != self.default else ():
            if element not in self.choices:
                raise Problem(f"{self.name} cannot be {element!r}.", f"Use {' or '.join(self.choices)}.")


def _extension(default: _Default) -> _Default:
    """Declare an option that `repr` omits, so that the stored versions of analyses without it stay the same."""
    return field(default=default, repr=False)


@dataclass(frozen=True, kw_only=True)
class AnalysisSpec:
    """The options that every analysis has. Construction raises `Problem` for an invalid value."""

    first_day: Annotated[date | None, "First date. Default: the store's last 30 days, or all of --events."] = None
    last_day: Annotated[date | None, "Last date, inclusive."] = None
    user: Annotated[
        str, "What to count as a user: user_pseudo_id, user_id, stitched, sessionId or any other field."
    ] = "user_pseudo_id"

    stitches_user_id: ClassVar[bool] = False
    """Whether `user="user_id"` includes a device's events from before its sign-in."""

    def __post_init__(self) -> None:
        for option in self.list_options():
            option.validate_value(getattr(self, option.name))
        for day in (self.first_day, self.last_day):
            if day is not None and type(day) is not date:
                raise Problem(f"first_day and last_day must be dates, not {day!r}.", "Use datetime.date.")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise Problem(f"The period starts ({self.first_day}) after it ends ({self.last_day}).", "Swap the dates.")

    @classmethod
    def list_options(cls) -> list[Option]:
        """Return the options of this analysis, followed by those that every analysis has."""
        options = []
        for member in sorted(fields(cls), key=lambda member: member.kw_only is True):
            value_type, help_text = get_args(member.type)
            options.append(Option(member.name, value_type, help_text, member.default, is_extension=not member.repr))
        return options

    @property
    def days_before(self) -> int:
        """The number of days before `first_day` whose events the analysis also follows."""
        return 0

    @property
    def days_after(self) -> int:
        """The number of days after `last_day` that the analysis also reads."""
        return 0

    def _reject_options(self, names: Sequence[str], reason: str, hint: str) -> None:
        """Raise `Problem` if any of the options `names` does not have its default."""
        for option in self.list_options():
            if option.name in names and getattr(self, option.name) not in (option.default, [], ()):
                raise Problem(f"{option.name} {reason}.", hint)


@dataclass(frozen=True)
class Funnel(AnalysisSpec):
    """The options of a funnel."""

    steps: Annotated[Sequence[EventSelector | NamedStep], "The steps, in order."]
    window: Annotated[timedelta | None, "Maximum time from the first step, such as 30m, 1h or 7d."] = None
    by: Annotated[Keys, "Break down by a field or an expression."] = None
    exclude: Annotated[Sequence[EventSelector], "End an attempt at an event that matches any of these."] = ()
    strict: Annotated[bool, "Allow no other event between steps."] = False
    times: Annotated[bool, "Add the median and 90th percentile of the time between steps."] = False
    trend: Annotated[bool, "Compute one funnel per entry date."] = False
    per: Annotated[Granularity | None, "Compute one funnel per day, week or month of entry."] = _extension(None)
    where: Annotated[EventSelector | None, "A filter that the entry event must also match."] = _extension(None)
    hold: Annotated[Keys, "All steps must share one value of a field, such as sessionId."] = _extension(None)
    order: Annotated[Literal["sequential", "any"], "With any, row N counts users with N steps."] = _extension(
        "sequential"
    )
    exclude_between: Annotated[Sequence[Exclusion], "End an attempt at an event between two steps."] = _extension(())
    optional: Annotated[Sequence[StepReference], "A step, by name or number, that users may skip."] = _extension(())
    first_time: Annotated[Sequence[StepReference], "A step that matches only a user's first ever such event."] = (
        _extension(())
    )
    by_step: Annotated[StepReference | None, "The step that gives the breakdown value. Default: 1."] = _extension(None)
    by_attempt: Annotated[Literal["first", "deepest"], "The attempt that gives the breakdown value."] = _extension(
        "first"
    )
    limit: _LimitOption = _extension(None)
    sort: Annotated[Literal["users", "conversion", "value"], "The order of the breakdown."] = _extension("users")
    intervals: Annotated[bool, "Add the 95% Wilson interval of the conversion from the first step."] = _extension(False)
    sum: _SumOption = _extension(None)
    histogram: Annotated[int | None, "Count users by time to convert, in this many bins."] = _extension(None)
    reached: Annotated[StepReference | None, "List the users who reached this step."] = _extension(None)
    dropped: Annotated[StepReference | None, "List the users who dropped out just before this step."] = _extension(None)

    stitches_user_id = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_range("The number of steps", len(self.steps), MAX_STEPS)
        _validate_range("The number of exclude_between rules", len(self.exclude_between) or None, MAX_STEPS)
        _validate_range("limit", self.limit, MAX_LIMIT)
        _validate_range("histogram", self.histogram, MAX_BINS)
        _validate_duration("window", self.window)
        for rule in self.exclude_between:
            if not isinstance(rule, list | tuple) or len(rule) != len(Exclusion._fields):
                raise Problem(f"exclude_between cannot contain {rule!r}.", "Use (from_step, to_step, event).")
        if not self.by:
            self._reject_options(["by_step", "by_attempt", "limit", "sort"], "needs a breakdown", "Add by.")
        if self.order == "any":
            names = ["strict", "exclude_between", "optional", "by_step"]
            self._reject_options(names, "needs steps in sequential order", "Remove it, or remove order=any.")
        if (
            len(outputs := [name for name in ("histogram", "reached", "dropped") if getattr(self, name) is not None])
            > 1
        ):
            raise Problem(f"{outputs[0]} cannot be combined with {outputs[1]}.", "Remove one of them.")

    @property
    def trend_period(self) -> Granularity | None:
        """The period of entry that each funnel covers, or None for a single funnel."""
        return self.per or ("day" if self.trend else None)

    @property
    def days_before(self) -> int:
        return ALL_HISTORY_DAYS if self.first_time else 0

    @property
    def days_after(self) -> int:
        return 0 if self.window is None else _count_days(self.window)


@dataclass(frozen=True)
class Segment(AnalysisSpec):
    """The options of a count of events and distinct users per period."""

    events: _EventsOption = ()
    where: _WhereOption = None
    by: Annotated[Keys, "Break down by a field or an expression."] = None
    per: Annotated[Granularity, "The period of each row."] = "day"
    sum: _SumOption = _extension(None)
    sessions: Annotated[bool, "Add sessions, engaged sessions and the engagement rate."] = _extension(False)


@dataclass(frozen=True)
class Top(AnalysisSpec):
    """The options of a ranking of the most common values."""

    by: Annotated[Keys, "Group by a field, or by one SQL expression over fields."]
    events: _EventsOption = ()
    where: _WhereOption = None
    count: Annotated[Literal["events", "users"], "What to count for each value."] = "events"
    limit: Annotated[int, "Maximum number of values."] = 10
    sum: Annotated[str | None, "Rank by the sum of purchaseRevenue, itemRevenue or a numeric field."] = _extension(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_range("limit", self.limit, MAX_LIMIT)
        if not self.by:
            raise Problem("top needs a key.", "Set by to a field, such as pagePath.")


@dataclass(frozen=True)
class Flows(AnalysisSpec):
    """The options of a tree of users' paths."""

    first: Annotated[EventSelector | None, "Start the paths at this event name, filter or /page."] = None
    depth: Annotated[int, "Number of events in a path, including the first."] = 3
    by: Annotated[Literal["event", "page", "screen"], "Label nodes by event name, page path or screen."] = "event"
    ignore: Annotated[Sequence[EventSelector], "Skip events that match any of these."] = ()
    collapse: Annotated[bool, "Count consecutive repeats of an event once."] = False
    branches: Annotated[int | None, "Keep this many branches per node, and merge the rest into (other)."] = None
    last: Annotated[EventSelector | None, "Follow the paths backwards from this event or /page."] = _extension(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_range("depth", self.depth, MAX_DEPTH)
        _validate_range("branches", self.branches, MAX_BRANCHES)
        if (self.first is None) == (self.last is None):
            raise Problem("A flow needs either first or last.", "Set exactly one of them.")


@dataclass(frozen=True)
class Retention(AnalysisSpec):
    """The options of a table of cohorts and their returning users."""

    first: Annotated[EventSelector, "A user's first such event determines the cohort."]
    returning: Annotated[EventSelector | None, "The event that counts as a return. Default: any event."] = None
    per: Annotated[Granularity, "The length of a cohort and of a period."] = "week"
    on_or_after: Annotated[bool, "Count users who return in a period or in any later one."] = False
    where: Annotated[EventSelector | None, "A filter that the first event must also match."] = None
    by: Annotated[Keys, "Break down by a field or an expression, at the first event."] = None
    limit: _LimitOption = None

    stitches_user_id = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_range("limit", self.limit, MAX_LIMIT)
        if not self.by:
            self._reject_options(["limit"], "needs a breakdown", "Add by.")


@dataclass(frozen=True)
class Attribution(AnalysisSpec):
    """The options of a division of conversions and revenue among the sessions that preceded them."""

    conversion: Annotated[EventSelector, "The event that counts as a conversion."] = "purchase"
    by: Annotated[Keys, "Credit a source, medium, campaign, channel or any other field."] = "channel"
    model: Annotated[Sequence[AttributionModel], "The attribution model. Default: all three."] = ()
    lookback: Annotated[timedelta, "Maximum time from the start of a session to the conversion."] = timedelta(days=30)
    sum: Annotated[str, "The revenue of a conversion."] = "purchaseRevenue"
    limit: _LimitOption = None

    stitches_user_id = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _validate_range("limit", self.limit, MAX_LIMIT)
        _validate_duration("lookback", self.lookback)
        if not self.by:
            raise Problem("attribution needs a field to credit.", "Set by to source, medium, campaign or channel.")

    @property
    def days_before(self) -> int:
        return _count_days(self.lookback)


def get_flag(option_name: str) -> str:
    """Return the command-line flag of an option."""
    return _FLAGS.get(option_name, f"--{option_name.replace('_', '-')}")


def list_keys(keys: Keys) -> tuple[str, ...]:
    """Return the value of an option of the type `Keys` as a tuple."""
    return (keys,) if keys and isinstance(keys, str) else tuple(keys or ())


def parse_duration(value: str | timedelta | None) -> timedelta | None:
    """Return the duration that a string such as `90s` or `1.5 hours` denotes. Other valid values are unchanged."""
    if value is None or isinstance(value, timedelta):
        return value
    text = str(value).strip()
    if text.endswith("M") or not (match := _DURATION.fullmatch(text.lower())):  # 1M could mean a month
        raise Problem(f"{value!r} is not a duration.", "Use a number and a unit, such as 90s, 30m, 1h or 7d.")
    try:
        return timedelta(**{_UNITS[match[2][0]]: float(match[1])})
    except OverflowError:
        return timedelta.max


def _count_days(duration: timedelta) -> int:
    """Return the number of other dates that `duration` can extend into, if daylight saving time shortens one."""
    return ceil((duration + timedelta(hours=1)) / DAY)


def _validate_duration(parameter: str, value: timedelta | None) -> None:
    if value is not None and not timedelta(0) <= value <= MAX_WINDOW:
        raise Problem(f"{parameter} cannot be {value}.", f"Use at most {MAX_WINDOW.days} days, or omit it.")


def _validate_range(parameter: str, value: int | None, maximum: int) -> None:
    if value is not None and not 1 <= value <= maximum:
        raise Problem(f"{parameter} cannot be {value}.", f"It must be from 1 to {maximum:,}.")
