"""Print one engine's CPU seconds and result for each analysis, as JSON.

Usage: engine_queries (webfunnel | clickhouse) STORE REPEAT_COUNT. Both engines use every core, and imports are not
measured. ClickHouse runs in an environment without webfunnel.
"""

import json
import sys
import time
from collections.abc import Callable
from datetime import date
from functools import partial
from statistics import median
from typing import Any

RARE_STEPS = ["view_item", "add_to_cart", "begin_checkout", "add_payment_info", "purchase"]
COMMON_STEPS = ["session_start", "page_view", "view_item", "add_to_cart", "purchase"]
ALL_DATES = {"first_day": date(2020, 1, 1)}
SORT_KEY = """(event_timestamp,
    coalesce(batch_page_id, -1), coalesce(batch_ordering_id, -1), coalesce(batch_event_index, -1),
    transform(event_name, ['first_visit', 'session_start', 'page_view'], [0, 1, 2], 3), event_name)"""


def build_funnel_query(steps: list[str], window_micros: int) -> str:
    conditions = ", ".join(f"event_name = '{step}'" for step in steps)
    return f"""select sum(users) from (
        select count() as users, depth from (
            select windowFunnel({window_micros})(toUInt64(assumeNotNull(event_timestamp)), {conditions}) as depth
            from events where user_pseudo_id is not null and event_name in {tuple(steps)} group by user_pseudo_id
        ) group by depth
    ) array join range(depth) as step group by step"""


# Each analysis, as a webfunnel call and as the alternative ClickHouse queries that return its `users` column.
ANALYSES: dict[str, tuple[Callable[[Any], Any], list[str]]] = {
    "Funnel of rare steps, no window": (
        lambda events: events.funnel(RARE_STEPS, **ALL_DATES),
        [build_funnel_query(RARE_STEPS, 2**60)],
    ),
    "Funnel of rare steps, one day": (
        lambda events: events.funnel(RARE_STEPS, "1d", **ALL_DATES),
        [build_funnel_query(RARE_STEPS, 86_400 * 10**6)],
    ),
    "Funnel of common steps, one day": (
        lambda events: events.funnel(COMMON_STEPS, "1d", **ALL_DATES),
        [build_funnel_query(COMMON_STEPS, 86_400 * 10**6)],
    ),
    "Users by day and device": (
        lambda events: events.segment(["page_view"], by="deviceCategory", **ALL_DATES),
        [
            """select users from (select count() as total, uniqExact(user_pseudo_id) as users from events
            where event_name = 'page_view' group by date, device_category) where total > 0"""
        ],
    ),
    "Weekly retention": (
        lambda events: events.retention("first_visit", "session_start", per="week", **ALL_DATES),
        [
            """select count() from (
                select minIf(toMonday(date), event_name = 'first_visit') as cohort,
                    groupUniqArrayIf(toMonday(date), event_name = 'session_start') as weeks
                from events where user_pseudo_id is not null and event_name in ('first_visit', 'session_start')
                group by user_pseudo_id having countIf(event_name = 'first_visit') > 0
            ) array join arrayPushFront(arrayFilter(week -> week > cohort, weeks), cohort) as week
            group by cohort, week"""
        ],
    ),
    "Flows to a depth of 4": (
        lambda events: events.flows("view_item", depth=4, **ALL_DATES),
        [
            f"""select count() from (
                select arrayMap(event -> event.6, arraySort(groupArray({SORT_KEY}))) as names,
                    arraySlice(names, indexOf(names, 'view_item'), 4) as path
                from events where user_pseudo_id is not null group by user_pseudo_id having has(names, 'view_item')
            ) array join arrayEnumerate(path) as depth group by arraySlice(path, 1, depth)""",
            f"""select count() from (
                select arrayMap(event -> event.6, groupArraySorted(4)({SORT_KEY})) as path from events
                join (select user_pseudo_id, min({SORT_KEY}) as start from events where event_name = 'view_item'
                    group by user_pseudo_id) as starts using (user_pseudo_id)
                where {SORT_KEY} >= start group by user_pseudo_id
            ) array join arrayEnumerate(path) as depth group by arraySlice(path, 1, depth)""",
        ],
    ),
}


def query_webfunnel(store: str, run_analysis: Callable[[Any], Any]) -> list[int]:
    """Return the sorted non-zero values of the `users` column of an analysis on `store`."""
    from webfunnel.analyses.api import open_store

    with open_store(store) as events:
        return sorted(filter(None, run_analysis(events)["users"].to_pylist()))


def query_clickhouse(store: str, sql: str) -> list[int]:
    """Return the sorted values of a query with one column on `store`."""
    import chdb

    result = chdb.query(f"with events as (select * from file('{store}/events/*.parquet')) {sql}", "CSV")
    return sorted(map(int, str(result).split()))


def measure_query(run_query: Callable[[], list[int]], repeat_count: int) -> tuple[float, list[int]]:
    """Return the median CPU seconds of `run_query` after one warm-up call, and its result."""
    user_counts, cpu_seconds = run_query(), []
    for _ in range(repeat_count):
        cpu_seconds_before = time.process_time()
        run_query()
        cpu_seconds.append(time.process_time() - cpu_seconds_before)
    return median(cpu_seconds), user_counts


if __name__ == "__main__":
    engine, store, repeat_count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    results = {}
    for name, (run_analysis, clickhouse_queries) in ANALYSES.items():
        if engine == "webfunnel":
            queries = [partial(query_webfunnel, store, run_analysis)]
        else:
            queries = [partial(query_clickhouse, store, sql) for sql in clickhouse_queries]
        results[name] = min(measure_query(query, repeat_count) for query in queries)
    print(json.dumps(results))
