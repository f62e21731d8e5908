"""Random events and options: each engine must agree with the reference implementation."""

import random
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta
from itertools import combinations

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.export import write_shard
from tests.analyses.reference import (
    HITS,
    HOUR,
    NAMES,
    ONE_HIT_PER_NAME,
    STEPS,
    USER_PREFIX,
    Hit,
    ReferenceFunnel,
    build_export_table,
    count_paths,
    count_retained_users,
    credit_sources,
)
from tests.support import make_march_date
from webfunnel.analyses.api import open_store, run_analysis
from webfunnel.analyses.specs import Funnel
from webfunnel.engines.duckdb_engine import DuckDBEngine
from webfunnel.export.flatten import flatten_shard, profile_daily_shard

HIT_LISTS = st.lists(HITS, min_size=8, max_size=30).map(lambda hits: hits + ONE_HIT_PER_NAME)
FUNNEL_COUNT = 80
USERS = ["user_pseudo_id", "stitched", "user_id", "sessionId", USER_PREFIX]


def choose_funnel_options(generator):
    """Return a valid random combination of the options. Each is set in a minority of the funnels."""

    def choose_sometimes(*values, default=None):
        return generator.choice(values) if generator.random() < 0.3 else default

    is_simple = generator.random() < 0.4
    step_count = generator.randint(2 if is_simple else 1, 4)
    steps = generator.sample(NAMES, step_count) if is_simple else generator.choices(list(STEPS), k=step_count)
    numbers = range(1, step_count + 1)
    options = {
        "steps": steps,
        "window": generator.choice([None, 0, HOUR, 24 * HOUR]),
        "user": choose_sometimes(*USERS[1:], default=USERS[0]),
        "exclude": choose_sometimes(*([step] for step in STEPS), default=()),
        "where": choose_sometimes("deviceCategory==mobile"),
        "hold": choose_sometimes(["sessionId"], ["itemName"], ["deviceCategory", "itemName"]),
        "first_time": choose_sometimes([1], [step_count], default=()),
        "per": choose_sometimes("day", "week", "month"),
        "order": choose_sometimes("any", "sequential", default="sequential"),
    } | choose_sometimes({"last_day": make_march_date(1)}, {"first_day": make_march_date(2)}, default={})
    if generator.random() < 0.6:
        options |= {"times": generator.random() < 0.5, "sum": choose_sometimes("customEvent:points")}
        options |= {"by": generator.choice([["deviceCategory"], ["sessionSource", "deviceCategory"]])}
        options |= {"by_attempt": generator.choice(["first", "deepest"]), "limit": choose_sometimes(1, 2)}
    if options["order"] == "sequential":
        options["strict"] = choose_sometimes(True, False, default=False)
        options["optional"] = [step for step in numbers[1:] if generator.random() < 0.15]
        options["by_step"] = choose_sometimes(*numbers) if "by" in options else None
        ranges = list(combinations([step for step in numbers if step not in options["optional"]], 2))
        options["exclude_between"] = [(*pair, generator.choice(NAMES)) for pair in ranges if generator.random() < 0.2]
    return options


def build_funnel(steps, window=None, **options):
    return Funnel(steps, None if window is None else timedelta(seconds=window), **options)


def check_funnel(events, hits, steps, window=None, **options):
    spec = build_funnel(steps, window, **options)
    reference = ReferenceFunnel(spec)
    users = reference.list_users(hits)
    sizes = Counter(label for label, _, _ in users.values())
    kept_labels = sorted(sizes, key=lambda label: (-sizes[label], label))[: spec.limit]
    expected = defaultdict(list)
    for (period, _), (label, reached, _) in users.items():
        for step, hit in reached.items():
            previous_hit = reached[max((other for other in reference.required if other < step), default=1)]
            for value in [None, label if label in kept_labels else "(other)"] if spec.by else [None]:
                expected[period, value, step].append((hit.second - previous_hit.second, hit.points))
    result = run_analysis(events.source, spec)
    rows = {(row["entry_date"], row["breakdown"], row["step"]): row for row in result.rows if row["users"]}
    expected_counts = {key: len(pairs) for key, pairs in expected.items()}
    assert {key: row["users"] for key, row in rows.items()} == expected_counts, vars(spec)
    for key, row in rows.items():
        seconds, points = zip(*expected[key], strict=True)
        if spec.times and row["step"] > 1:
            percentiles = pytest.approx(list(numpy.quantile(seconds, [0.5, 0.9])))
            assert [row["median_seconds"], row["p90_seconds"]] == percentiles, vars(spec)
        assert row["sum"] == (sum(points) if spec.sum else None), vars(spec)
    return rows


def check_funnel_users(events, hits, steps, window=None, **options):
    """Check the list of the users who dropped out before the last step, and the histogram of those who did not."""
    reference = ReferenceFunnel(build_funnel(steps, window, **options))
    users, (*_, previous_step, last_step) = reference.list_users(hits), reference.required
    rows = run_analysis(events.source, build_funnel(steps, window, dropped=last_step, **options)).rows
    assert {(row["entry_date"], row["user"]): row["furthest_step"] for row in rows} == {
        key: max(reached)
        for key, (_, reached, _) in users.items()
        if previous_step in reached and last_step not in reached
    }
    seconds = [reached[last_step].second - entry.second for _, reached, entry in users.values() if last_step in reached]
    bin_counts = Counter()
    for row in run_analysis(events.source, build_funnel(steps, window, histogram=4, **options)).rows:
        bin_counts[row["from_seconds"], row["to_seconds"]] += row["users"] if row["breakdown"] is None else 0
    assert bin_counts.total() == len(seconds)
    assert bin_counts == {(low, high): sum(low <= value < high for value in seconds) for low, high in bin_counts}


def check_flows(events, hits, first, depth, ignore=(), collapse=False, is_backward=False):
    table = events.flows(**{"last" if is_backward else "first": first}, depth=depth, ignore=ignore, collapse=collapse)
    expected = count_paths(hits, first, depth, ignore, collapse, is_backward)
    assert {row["path"]: row["users"] for row in table.to_pylist()} == expected


def check_retention(events, hits, first, returning, per, on_or_after=False, by=(), user=USERS[0]):
    rows = events.retention(first, returning, per=per, on_or_after=on_or_after, by=by, user=user).to_pylist()
    length = timedelta(days={"day": 1, "week": 7}[per])
    assert {
        (row.get("breakdown"), row["cohort"], row["cohort"] + row["period"] * length): row["users"]
        for row in rows
        if row["users"]
    } == count_retained_users(hits, first, returning, per, on_or_after, by, user)


def check_attribution(events, hits, conversion, lookback_seconds, user=USERS[0]):
    options = {"by": "source", "lookback": f"{lookback_seconds}s", "sum": "customEvent:points", "user": user}
    rows = events.attribution(conversion, **options).to_pylist()
    assert {(row["model"], row["value"]): [row["conversions"], row["revenue"]] for row in rows} == {
        key: pytest.approx(values, abs=1e-5)
        for key, values in credit_sources(hits, conversion, lookback_seconds, user).items()
    }


@pytest.fixture(scope="module")
def many_users(tmp_path_factory):
    """The hits of 150 users, so that each query covers many cases, and their event store."""
    hits, directory = generate_hits(1500, extreme_batches=()), tmp_path_factory.mktemp("many_users")
    for day in {hit.day for hit in hits}:
        write_shard(directory, f"events_{day:%Y%m%d}", build_export_table([hit for hit in hits if hit.day == day]))
    with closing(DuckDBEngine(directory, store := tmp_path_factory.mktemp("store"))) as engine:
        for shard in engine.list_shards(lambda name: True):
            relation = engine.read_shard(shard)
            flatten_shard(engine, relation, shard.name, profile_daily_shard(engine, relation, shard))
    with open_store(store) as events:
        yield events, hits


@pytest.mark.parametrize("seed", range(FUNNEL_COUNT))
def test_funnel_options_match_the_reference(many_users, seed):
    options = choose_funnel_options(random.Random(seed))
    check_funnel(*many_users, **options)
    if seed % 5 == 0 and len(options["steps"]) - len(options.get("optional", ())) > 1:
        check_funnel_users(*many_users, **options)


@pytest.mark.parametrize("seed", range(12))
def test_retention_and_attribution_match_the_reference(many_users, seed):
    choose = random.Random(seed).choice
    options = {"on_or_after": seed % 2 == 0, "by": choose([(), ["sessionSource"]]), "user": choose(USERS)}
    check_retention(*many_users, choose(list(STEPS)), choose([None, *STEPS]), choose(["day", "day", "week"]), **options)
    check_attribution(*many_users, choose(list(STEPS)), choose([0, HOUR, 24 * HOUR]), choose(USERS[:4]))


@pytest.mark.parametrize("seed", range(24))
def test_flows_match_the_reference(many_users, seed):
    generator = random.Random(seed)
    first, depth, ignore = generator.choice(NAMES), generator.randint(1, 5), generator.sample(NAMES, seed % 3)
    check_flows(*many_users, first, depth, ignore, collapse=seed % 4 < 2, is_backward=seed % 2 == 0)


@settings(max_examples=15)
@given(HIT_LISTS, st.randoms(use_true_random=True))
def test_funnels_of_few_events_match_the_reference(open_events, hits, generator):
    with open_events(hits) as events:
        check_funnel(events, hits, **choose_funnel_options(generator) | {"first_day": None})


def generate_hits(hit_count=3000, extreme_batches=((2**62, 1, 0), (-(2**62), 2**40, 2**40))):
    """Return random hits of many users, so that one slow query on the emulator covers many cases."""
    choose = random.Random(1).choice
    seconds = [0, 1, HOUR, HOUR + 1, 23 * HOUR, 24 * HOUR, 25 * HOUR, 48 * HOUR]
    batches = [(None, None, None)] * 3 + [(1, 1, 1), (1, 1, 2), (1, 2, 0), *extreme_batches]
    users = [None, *(f"user{number}" for number in range(hit_count // 10))]
    return [
        Hit(choose(users), choose(seconds), choose(NAMES), choose(batches), choose(["desktop", "mobile"]))._replace(
            session=choose([1, 1, 2, 3, None]),
            items=choose([(), ("x",), ("y", "x"), ("y", "y")]),
            login=choose([None] * 9 + [f"login{choose(range(hit_count // 20))}"]),
            points=choose(range(4)),
        )
        for _ in range(hit_count)
    ]


def test_results_are_the_same_when_users_are_partitioned(many_users, monkeypatch):
    monkeypatch.setattr("webfunnel.analyses.flows.MAX_PATH_EVENTS_IN_MEMORY", 300)
    monkeypatch.setattr("webfunnel.analyses.funnel.MAX_EVENTS_IN_MEMORY", 1000)
    check_flows(*many_users, "a", 4, collapse=True)
    check_funnel(*many_users, ["a", "b", "c"], HOUR, trend=True)
    check_funnel(*many_users, ["a", "b", "c"], HOUR, times=True, by=["deviceCategory"], limit=1)
    check_funnel_users(*many_users, ["a", "b", "c"], HOUR)


def test_users_with_many_events_match_the_reference(open_events):
    """On DuckDB they take another kind of join."""
    hits = generate_hits(extreme_batches=[(2**44 - 2, 2**16 - 2, 2**10 - 2)])
    hits += [hit._replace(user=f"bot{n % 2}", second=n * 40) for n, hit in enumerate(hits)]
    with open_events(hits) as events:
        check_funnel(events, hits, ["c", "a", "b", "page_view"], 400, per="day")
        check_funnel(events, hits, ["c", "a", "a"], 400, exclude=["b"], optional=[2], times=True, per="day")
        check_funnel(events, hits, ["c", "a", "a"], 200, order="any", times=True)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ((1, 1, 2**12), (1, 2, 0)),
        ((1, 2**18, 0), (2, 0, 0)),
        ((2**44 - 2, 0, 0), (2**44 - 1, 0, 0)),
        ((None, 1, 1), (-1, 1, 1)),
        ((1, 1, None), (1, 1, 0)),
        ((1, 1, -5), (1, 1, -1)),
    ],
)
def test_batch_numbers_of_any_size_determine_event_order(open_events, earlier, later):
    with open_events([Hit("u", 0, "a", later), Hit("u", 0, "b", earlier)]) as events:
        assert events.funnel(["a", "b"])["users"].to_pylist() == [1, 0]
        assert events.funnel(["b", "a"])["users"].to_pylist() == [1, 1]


def test_funnel_with_the_maximum_number_of_steps(open_events):
    hits = [hit._replace(user=hit.user and hit.user[:6]) for hit in generate_hits(extreme_batches=())]
    with open_events(hits) as events:
        rows = check_funnel(events, hits, ["deviceCategory==mobile", "eventName==a,eventName==b"] * 10, 24 * HOUR)
    assert 0 < rows[None, None, 20]["users"] < rows[None, None, 1]["users"]


def test_event_store_matches_the_reference_on_each_engine(export):
    hits = generate_hits(1500)
    for day in (1, 2, 3):
        export.write_source_table(
            f"events_2026030{day}", build_export_table([hit for hit in hits if hit.day == make_march_date(day)])
        )
    export.run_jobs()
    overlapping = ["eventName==a,eventName==b", "deviceCategory==mobile", "a", "a"]
    with export.open_events() as events:
        assert check_funnel(events, hits, ["a", "b", "c"])[None, None, 3]["users"] > 10
        by_options = {"by": ["sessionSource", "deviceCategory"], "limit": 2, "times": True, "sum": "customEvent:points"}
        check_funnel(events, hits, ["a", "b", "c"], HOUR, exclude=["page_view"], per="week", by_step=2, **by_options)
        check_funnel(events, hits, overlapping, 24 * HOUR, exclude_between=[(1, 3, "c")], last_day=make_march_date(1))
        check_funnel(events, hits, overlapping, strict=True, optional=[2], trend=True, user="stitched")
        check_funnel(events, hits, ["eventName==a;itemName==x", "b"], hold=["itemName"], first_time=[2])
        check_funnel(events, hits, ["a", "b", "a"], HOUR, order="any", user="sessionId", where="deviceCategory==mobile")
        check_funnel_users(events, hits, ["a", "b"], hold=["sessionId"], by=["itemName"])
        check_retention(events, hits, "a", "b", "day", by=["sessionSource"])
        check_retention(events, hits, "a", None, "week", on_or_after=True, user="user_id")
        check_attribution(events, hits, "c", HOUR)
        check_flows(events, hits, "a", 3, is_backward=True)
        check_flows(events, hits, "a", 4)
        check_flows(events, hits, "b", 3, ignore=["b", "c"], collapse=True)
        segment = events.segment(["a"], by="deviceCategory", per="month").to_pylist()
    matching_hits = [hit for hit in hits if hit.name == "a"]
    users = Counter(device for user, device in {(hit.user, hit.device) for hit in matching_hits} if user)
    assert {row["deviceCategory"]: (row["events"], row["users"]) for row in segment} == {
        device: (count, users[device]) for device, count in Counter(hit.device for hit in matching_hits).items()
    }
