"""A row-by-row reference implementation of each analysis, and Hypothesis strategies for edge-case events."""

import math
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import product, takewhile
from typing import NamedTuple

from hypothesis import strategies as st

from sandbox.events import EPOCH, Event, make_events
from tests.export_support import replace_columns
from tests.support import make_march_date

NAMES = ["a", "b", "c", "page_view", "session_start"]
HOUR = 3600
USER_PREFIX = "left(userPseudoId, 6)"
# The predicate of each step's text.
STEPS = {name: lambda hit, name=name: hit.name == name for name in NAMES} | {
    "eventName==a,eventName==b": lambda hit: hit.name in "ab",
    "deviceCategory==mobile": lambda hit: hit.device == "mobile",
    "eventName==b;deviceCategory!=mobile": lambda hit: hit.name == "b" and hit.device != "mobile",
    "eventName==a;itemName==x": lambda hit: hit.name == "a" and "x" in hit.items,
}
# The values of each field. An event can have none, and several items.
FIELDS = {
    "deviceCategory": lambda hit: [hit.device],
    "sessionId": lambda hit: [str(hit.session)] if hit.session else [],
    "itemName": lambda hit: list(dict.fromkeys(hit.items)),
    "sessionSource": lambda hit: [hit.source],
}


class Hit(NamedTuple):
    user: str | None
    second: int
    name: str
    batch: tuple = (None, None, None)
    device: str = "desktop"
    session: int | None = 1
    items: tuple = ()
    login: str | None = None
    points: int = 0

    @property
    def source(self):
        return {1: "google", 2: "(direct)", 3: "newsletter"}.get(self.session, "bing")

    @property
    def day(self):
        return make_march_date(1) + timedelta(seconds=self.second)

    @property
    def sort_key(self):
        return self.second, *(-math.inf if part is None else part for part in self.batch)


def build_export_table(hits):
    midnight = (make_march_date(1) - EPOCH.date()).days * 86_400
    # The parameter prevents otherwise equal events from being deduplicated.
    events = [
        Event(
            hit.day,
            hit.user,
            hit.name,
            device=hit.device,
            source=hit.source,
            user_id=hit.login,
            items=[{"item_name": name} for name in hit.items],
            params={"n": n, "points": hit.points, "ga_session_id": hit.session or 0},
        )
        for n, hit in enumerate(hits)
    ]
    batch_columns = ("batch_page_id", "batch_ordering_id", "batch_event_index")
    table = make_events(events)
    return replace_columns(
        table,
        event_params=[
            [param for param in params if hit.session or param["key"] != "ga_session_id"]
            for hit, params in zip(hits, table["event_params"].to_pylist(), strict=True)
        ],
        event_timestamp=[(midnight + hit.second) * 10**6 for hit in hits],
        **{column: [hit.batch[index] for hit in hits] for index, column in enumerate(batch_columns)},
    )


HITS = st.builds(
    Hit,
    user=st.sampled_from(["u", "u", "u", "v", "w", None]),
    second=st.sampled_from([0, 1, HOUR, HOUR + 1, 23 * HOUR, 24 * HOUR, 25 * HOUR, 48 * HOUR]),
    name=st.sampled_from(NAMES),
    batch=st.sampled_from([(None, None, None)] * 4 + [(1, 1, 1), (1, 1, 2), (1, 2, 0), (1_772_000_000_000, 1, 0)]),
    device=st.sampled_from(["desktop", "mobile"]),
    session=st.sampled_from([1, 1, 2, 3, None]),
    items=st.sampled_from([(), ("x",), ("y", "x"), ("y", "y")]),
    login=st.sampled_from([None, None, None, "ada", "bo"]),
    points=st.integers(0, 3),
)
# One hit per event name, on a date that every period includes, so that name validation passes.
ONE_HIT_PER_NAME = [Hit(None, 0, name) for name in NAMES]


def group_by_user(hits, user="user_pseudo_id"):
    first_logins = {}
    for hit in sorted((hit for hit in hits if hit.user and hit.login), key=lambda hit: (hit.sort_key, hit.login)):
        first_logins.setdefault(hit.user, hit.login)
    users = defaultdict(list)
    for hit in hits:
        login = hit.login or first_logins.get(hit.user)
        session = hit.user and hit.session and f"{hit.user}.{hit.session}"
        keys = {
            "user_id": login,
            "stitched": login or hit.user,
            "sessionId": session,
            USER_PREFIX: hit.user and hit.user[:6],
        }
        users[keys.get(user, hit.user)].append(hit)
    return {key: user_hits for key, user_hits in users.items() if key}


def get_period_start(day, per):
    return {None: None, "day": day, "week": day - timedelta(days=day.weekday()), "month": day.replace(day=1)}[per]


def get_label(hit, by):
    return " | ".join(next(iter(FIELDS[name](hit)), "(not set)") for name in by)


class Row(NamedTuple):
    """A hit in one user's sequence, with the steps and the exclusion rules that it matches."""

    hit: Hit
    steps: tuple
    rules: tuple
    is_entry: bool
    label: str
    held: tuple


class ReferenceFunnel:
    """Walks every attempt event by event. Steps are referred to by number."""

    def __init__(self, spec):
        self.spec, self.numbers = spec, range(1, len(spec.steps) + 1)
        self.required = [step for step in self.numbers if step not in spec.optional]
        self.rules = [*spec.exclude_between, *((0, math.inf, event) for event in spec.exclude)]
        self.by_step = spec.by_step or 1

    def list_users(self, hits):
        """Return {(entry period, user): (breakdown label, {step: hit}, entry hit)}, for each deepest attempt."""
        spec, users = self.spec, {}
        last_day = spec.last_day and spec.last_day + timedelta(days=spec.days_after)
        hits = [hit for hit in hits if not last_day or hit.day <= last_day]
        hits = [hit for hit in hits if spec.first_time or not spec.first_day or hit.day >= spec.first_day]
        for user, user_hits in group_by_user(hits, spec.user).items():
            rows, attempts = self.sort_rows(user_hits), defaultdict(list)
            for index, entry in enumerate(rows):
                if entry.is_entry:
                    end = math.inf if spec.window is None else entry.hit.second + spec.window.total_seconds()
                    in_window = takewhile(lambda row, end=end: row.hit.second <= end, rows[index:])
                    sequence = [row for row in in_window if row.held == entry.held]
                    reached = self.walk_any_order(sequence) if spec.order == "any" else self.walk_in_order(sequence)
                    attempts[get_period_start(entry.hit.day, spec.trend_period)].append((entry, reached))
            for period, candidates in attempts.items():
                by_depth = sorted(candidates, key=lambda pair: (-len(pair[1].keys() & self.required), -len(pair[1])))
                labels = (
                    entry.label if self.by_step == 1 else reached[self.by_step].label
                    for entry, reached in (by_depth if spec.by_attempt == "deepest" else candidates)
                    if self.by_step in reached
                )
                entry, reached = by_depth[0]
                users[period, user] = (
                    next(labels, "(not reached)"),
                    {n: row.hit for n, row in reached.items()},
                    entry.hit,
                )
        return users

    def sort_rows(self, hits):
        spec, rows = self.spec, []
        first_times = {
            step: min((hit.sort_key for hit in hits if STEPS[spec.steps[step - 1]](hit)), default=None)
            for step in spec.first_time
        }
        for event in (hit for hit in hits if not spec.first_day or hit.day >= spec.first_day):
            for held in product(*(FIELDS[name](event) for name in spec.hold or ())):
                hit = event._replace(items=held[-1:]) if "itemName" in (spec.hold or ()) else event
                steps = tuple(
                    STEPS[text](hit) and first_times.get(step, hit.sort_key) == hit.sort_key
                    for step, text in enumerate(spec.steps, 1)
                )
                can_enter = (any(steps) if spec.order == "any" else steps[0]) and (
                    not spec.where or STEPS[spec.where](hit)
                )
                has_label = can_enter if self.by_step == 1 else steps[self.by_step - 1]
                label = get_label(hit, spec.by or ()) if has_label else ""
                is_entry = can_enter and not (spec.last_day and hit.day > spec.last_day)
                rows.append(Row(hit, steps, tuple(STEPS[rule[2]](hit) for rule in self.rules), is_entry, label, held))

        def get_sort_key(row):
            tie_breakers = row.steps, row.rules, row.is_entry, row.label, row.hit.points if spec.sum else 0, row.held
            return row.hit.sort_key, [*row.steps, True].index(True), tie_breakers

        return sorted(rows, key=get_sort_key)

    def walk_in_order(self, sequence):
        reached, current = {1: sequence[0]}, 1
        for row in sequence[1:]:
            following = min((step for step in self.required if step > current), default=len(self.numbers) + 1)
            rules = [
                rule for rule, matches in zip(self.rules, row.rules, strict=True) if matches and rule[0] <= current
            ]
            if following in self.numbers and row.steps[following - 1]:
                reached[current := following] = row
            else:
                optional_matches = [step for step in range(current + 1, following) if row.steps[step - 1]]
                reached = dict.fromkeys(optional_matches, row) | reached
                if self.spec.strict and not optional_matches:
                    break
            if any(current < to_step for _, to_step, _ in rules):
                break
        return reached

    def walk_any_order(self, sequence):
        remaining, reached = Counter(self.spec.steps), []
        for row in sequence:
            for text in {text for text, matches in zip(self.spec.steps, row.steps, strict=True) if matches}:
                reached += [row] if remaining[text] > 0 else []
                remaining[text] -= 1
            if any(row.rules):
                break
        return dict(enumerate(reached, 1))


def count_retained_users(hits, first, returning, per, on_or_after, by, user):
    """Return {(breakdown, cohort, period start): users}, without the zeros."""
    counts, periods = Counter(), {get_period_start(hit.day, per) for hit in hits}
    for user_hits in group_by_user(hits, user).values():
        if first_hits := list(filter(STEPS[first], user_hits)):
            first_hit = min(first_hits, key=lambda hit: (hit.sort_key, get_label(hit, by)))
            cohort = get_period_start(first_hit.day, per)
            returns = {get_period_start(hit.day, per) for hit in user_hits if not returning or STEPS[returning](hit)}
            for period in (period for period in periods if period >= cohort):
                if period == cohort or period in returns or (on_or_after and max(returns, default=cohort) > period):
                    counts.update((label, cohort, period) for label in {None, get_label(first_hit, by) or None})
    return counts


def credit_sources(hits, conversion, lookback_seconds, user):
    """Return {(model, source): [conversions, points]}."""
    credited = defaultdict(lambda: [0, 0])
    hits_of_same_user = {id(hit): group for group in group_by_user(hits, user).values() for hit in group}
    for hit in filter(STEPS[conversion], hits):
        touches = sorted(
            (start, key, session_hits[0].source)
            for key, session_hits in group_by_user(hits_of_same_user.get(id(hit), []), "sessionId").items()
            if (start := min(other.second for other in session_hits)) <= hit.second
            and (start >= hit.second - lookback_seconds or key == f"{hit.user}.{hit.session}")
        )
        sources = [source for _, _, source in touches] or [hit.source]
        last = [source for source in sources if source != "(direct)"] or sources
        for model, shared_by in {"first": sources[:1], "last_non_direct": last[-1:], "linear": sources}.items():
            for source in shared_by:
                credited[model, source][0] += 1 / len(shared_by)
                credited[model, source][1] += hit.points / len(shared_by)
    return credited


def count_paths(hits, first, depth, ignore=(), collapse=False, is_backward=False):
    tie_break_names = ["first_visit", "session_start", "page_view"]
    counts = Counter()
    for user_hits in group_by_user(hits).values():
        user_hits.sort(key=lambda hit: (hit.sort_key, [*tie_break_names, hit.name].index(hit.name), hit.name))
        names = [hit.name for hit in user_hits]
        if first not in names:
            continue
        path = [first]
        for name in reversed(names[: names.index(first)]) if is_backward else names[names.index(first) + 1 :]:
            if name not in ignore and not (collapse and name == path[-1]):
                path.append(name)
        separator = " < " if is_backward else " > "
        counts.update(separator.join(path[:length]) for length in range(1, min(depth, len(path)) + 1))
    return counts
