"""The edge cases on which funnel engines disagree, the data-quality notes, and input validation."""

import json
from datetime import date

import pyarrow as pa
import pytest

from sandbox.events import Event, make_events
from sandbox.export import write_shard
from sandbox.shop import generate_shop_events
from tests.analyses.reference import Hit
from tests.support import PROPERTY_ID, make_march_date
from webfunnel.analyses.api import open_files, open_store
from webfunnel.analyses.specs import NamedStep, parse_duration
from webfunnel.problems import Problem


def parse_hits(text):
    """Return one user's hits: `a0 b70` is a at second 0, then b at second 70."""
    return [Hit("u", int(word[1:]), word[0]) for word in text.split()] + [Hit(None, 0, name) for name in "abx"]


def get_notes(table):
    return json.loads(table.schema.metadata[b"notes"])


@pytest.mark.parametrize(
    ("history", "steps", "options", "depth"),
    [
        ("a0 a50 b70", "ab", {"window": "60s"}, 2),
        ("a0 b60", "ab", {"window": "1m"}, 2),
        ("a0 b61", "ab", {"window": "1m"}, 1),
        ("b0 a0", "ab", {}, 2),
        ("b0 a1", "ab", {}, 1),
        ("a0", "aa", {}, 1),
        ("a0 a0", "aaa", {}, 2),
        ("a0 x1 a2 b3", "ab", {"strict": True}, 2),
        ("a0 x1 b3", "ab", {"strict": True}, 1),
        ("a0 x1 b2", "ab", {"exclude": ["x"]}, 1),
        ("a0 x1 a2 b3", "ab", {"exclude": ["x"]}, 2),
        ("a0 x1 b2", "abb", {"exclude_between": [(2, 3, "x")]}, 2),
        ("a0 b1 x2 b3", "abb", {"exclude_between": [(2, 3, "x")]}, 2),
        ("a0 b1 x2 b3", "abb", {"exclude_between": [("a", 2, "x")]}, 3),
        ("a0 b2", "axb", {"optional": ["x"]}, 2),
        ("a0 x1 b2", "axb", {"optional": ["x"], "strict": True}, 3),
        ("a0 b1 x2", "axb", {"optional": ["x"]}, 2),
        ("b0 x30 a61", "abx", {"order": "any", "window": "1m"}, 2),
        ("a0 a100 b101", "ab", {"first_time": ["a"], "window": "1m"}, 1),
        ("a0 a86400 b86401", "ab", {"first_time": ["a"], "first_day": make_march_date(2)}, 0),
        ("a86399 b86400", "ab", {"window": "1h", "last_day": make_march_date(1)}, 2),
        ("a86399 b86400", "ab", {"last_day": make_march_date(1)}, 1),
    ],
)
def test_funnel_depth_of_one_user(open_events, history, steps, options, depth):
    with open_events(parse_hits(history)) as events:
        assert sum(events.funnel(list(steps), **options)["users"].to_pylist()) == depth


def test_events_without_a_user_are_reported_and_not_counted_as_a_user(open_events):
    visits = [
        Event(make_march_date(1), None, "a"),
        Event(make_march_date(1), None, "b"),
        Event(make_march_date(1), "phone", "a", user_id="ada"),
    ]
    with open_events([*visits, Event(make_march_date(2), "laptop", "b", user_id="ada")]) as events:
        by_device, by_login = (events.funnel(["a", "b"], user=key) for key in ("user_pseudo_id", "user_id"))
        segment = events.segment(["a"])
    assert (by_device["users"].to_pylist(), by_login["users"].to_pylist()) == ([1, 0], [1, 1])
    assert get_notes(by_device) == ["Matching events with no user_pseudo_id, which count towards no user: 2."]
    assert [tuple(row.values()) for row in segment.to_pylist()] == [
        (make_march_date(1), 2, 1),
        (make_march_date(2), 0, 0),
    ]


def test_breakdown_takes_the_first_entry_so_that_converting_moves_nobody(open_events):
    hits = [Hit("u", 0, "a", device="mobile"), Hit("u", 100, "a"), Hit("u", 101, "b")]
    with open_events(hits) as events:
        first, deepest = (
            events.funnel(["a", "b"], "1m", by="deviceCategory", **options)
            for options in ({}, {"by_attempt": "deepest"})
        )
    assert (first["breakdown"].to_pylist()[-1], deepest["breakdown"].to_pylist()[-1]) == ("mobile", "desktop")
    assert first["users"].to_pylist() == deepest["users"].to_pylist() == [1] * 4


def test_breakdown_is_sorted_and_has_wilson_intervals(open_events):
    hits = [Hit(f"m{n}", 0, "a", device="mobile") for n in range(10)] + [Hit("m0", 1, "b"), Hit("m1", 1, "b")]
    with open_events([*hits, Hit("t", 0, "a", device="tablet"), Hit("t", 1, "b")]) as events:
        tables = {
            sort: events.funnel(["a", "b"], by="upper(deviceCategory)", sort=sort, intervals=True).to_pylist()[3::2]
            for sort in ("users", "conversion")
        }
    assert [row["breakdown"] for row in tables["conversion"]] == ["TABLET", "MOBILE"]
    assert [(row["conversion_low"], row["conversion_high"]) for row in tables["users"]] == [
        pytest.approx((0.0567, 0.5098), abs=1e-4),
        pytest.approx((0.2065, 1), abs=1e-4),
    ]


def test_users_who_sign_in_during_the_funnel_keep_their_earlier_steps(open_events):
    with open_events([Hit("phone", 0, "a"), Hit("phone", 1, "b", login="ada"), Hit("other", 0, "a")]) as events:
        counts = [
            events.funnel(["a", "b"], user=user)["users"].to_pylist() for user in ("user_id", "stitched", "userId")
        ]
    assert counts == [[1, 1], [2, 1], [0, 0]]


def test_retention_flags_unfinished_periods_and_omits_missing_and_future_ones(open_events):
    visits = [Event(make_march_date(day), "ada") for day in (1, 2, 4)] + [Event(make_march_date(1), "bo")]
    with open_events([*visits, Event(make_march_date(1), None), Event(make_march_date(2), None)]) as events:
        assert get_notes(events.retention("page_view"))[-2].endswith("count towards no user: 2.")
        daily = events.retention("page_view", per="day", last_day=make_march_date(9)).to_pylist()
        weekly = events.retention("page_view", per="week").to_pylist()
    assert [(row["period"], row["users"], row["rate"]) for row in daily] == [(0, 2, 1), (1, 1, 0.5), (3, 1, 0.5)]
    assert [(row["cohort"], row["unfinished"]) for row in weekly] == [
        (date(2026, 2, 23), flag) for flag in (False, True)
    ]


def test_open_windows_provisional_dates_and_missing_dates_are_flagged(duckdb_export):
    for day in (-27, 14, 16, 17):
        duckdb_export.write_source_table(
            f"events_{make_march_date(day):%Y%m%d}", [Event(make_march_date(day), "ada", "e")]
        )
    duckdb_export.write_source_table("events_intraday_20260318", [Event(make_march_date(18), "ada", "e")])
    duckdb_export.run_jobs(start_date=date(2026, 1, 1))
    with duckdb_export.open_events() as events:
        trend = events.funnel(["e"], "1d", trend=True)
        assert events.funnel(["e"], "1h", trend=True, last_day=make_march_date(17))["window_open"].to_pylist()[-1]
    assert dict(zip(trend["entry_date"].to_pylist(), trend["window_open"].to_pylist(), strict=True)) == {
        make_march_date(14): True,
        make_march_date(16): False,
        make_march_date(17): True,
        make_march_date(18): True,
    }
    assert get_notes(trend)[1:] == [
        "There are no events for 2026-02-17 to 2026-03-13, 2026-03-15: those days are missing, not zero.",
        "Provisional, because the daily table does not exist yet: 2026-03-18.",
    ]


@pytest.mark.parametrize(
    ("run_invalid_analysis", "message"),
    [
        (
            lambda events: events.funnel(["page_view", "purchse"]),
            "No event is called 'purchse'. The nearest are purchase",
        ),
        (lambda events: events.funnel(["page_view"], exclude=["eventName==Purchase"]), "nearest are purchase"),
        (lambda events: events.flows("page_view", ignore=["scrol"]), "No event is called 'scrol'"),
        (lambda events: events.segment(by="deviceCatgory"), "The nearest are deviceCategory"),
        (
            lambda events: events.segment(where="audienceName==a"),
            "'audienceName' is not a field of the export's events",
        ),
        (lambda events: events.segment(by="customEvent:pln"), "No event has customEvent:pln.*customEvent:plan"),
        (lambda events: events.top("lower(contry)"), "The nearest are country"),
        (lambda events: events.funnel(["purchase"], optional=[1]), "first step cannot be optional"),
        (lambda events: events.funnel(["purchase"], reached="buy"), r"reached cannot be 'buy'.* 1 \(purchase\)"),
        (lambda events: events.funnel(["purchase"] * 2, dropped="purchase"), "2 steps have that name"),
        (lambda events: events.funnel(["purchase"] * 2, exclude_between=[(2, 1, "x")]), "the earlier one first"),
        (lambda events: events.funnel(["purchase"], order="any", strict=True), "strict needs steps in sequential"),
        (lambda events: events.funnel(["purchase"], limit=3), "limit needs a breakdown"),
        (lambda events: events.funnel(["purchase"], user="stiched"), "user cannot be 'stiched'.* stitched"),
        (lambda events: events.flows("purchase", by=["page", "event"]), "by takes one value"),
        (lambda events: events.flows("purchase", last="purchase"), "either first or last"),
        (lambda events: events.attribution(model=["last"]), "model cannot be 'last'"),
        (lambda events: events.funnel(["sessions>1"]), "is a metric"),
        (lambda events: events.funnel("purchase"), "steps must be a list, not the string 'purchase'"),
        (lambda events: events.funnel(["purchase"] * 21), "from 1 to 20"),
        (lambda events: events.funnel(["purchase"], "1 fortnight"), "not a duration"),
        (lambda events: events.funnel(["purchase"], "1M"), "not a duration"),
        (lambda events: events.funnel(["purchase"], 3600), "not a duration"),
        (lambda events: events.segment(first_day="2026-03-01"), "must be dates"),
        (lambda events: events.funnel(["purchase"], "999999999w"), "at most 366 days"),
        (
            lambda events: events.segment(first_day=make_march_date(5)),
            "no events in that period.*2026-03-01 to 2026-03-02",
        ),
    ],
)
def test_invalid_input_raises_instead_of_returning_zeros(open_events, run_invalid_analysis, message):
    visits = [Event(make_march_date(1), "ada", params={"plan": "free"}), Event(make_march_date(2), "ada", "purchase")]
    with open_events(visits) as events, pytest.raises(Problem, match=message):
        run_invalid_analysis(events)


def test_skipped_raw_files_are_listed_in_a_note(tmp_path):
    write_shard(
        tmp_path, "events_20260301", make_events([Event(make_march_date(1), "ada"), Event(make_march_date(2), "bo")])
    )
    for name in ("users_20260301", "events_intraday_20260301"):
        write_shard(tmp_path, name, make_events([Event(make_march_date(3), "cy")]))
    with open_files(tmp_path) as events:
        table = events.segment()
    assert table["date"].to_pylist() == [make_march_date(1), make_march_date(2)]
    assert [note.rpartition("/")[2] for note in get_notes(table)] == [
        "users_20260301.parquet.",
        "events_intraday_20260301.parquet.",
    ]


def test_raw_files_give_the_same_results_although_fewer_rows_are_read(tmp_path):
    rows = make_events([Event(make_march_date(1), "ada", name) for name in ("a", "x", "b")])
    write_shard(tmp_path, "events_20260301", pa.concat_tables([rows, rows]))
    write_shard(tmp_path, "events_intraday_20260302", make_events([Event(make_march_date(2), "bo", "x")]))
    with open_files(tmp_path) as events:
        funnel = events.funnel(["a", "b"])
        assert events.funnel(["a", "a"])["users"].to_pylist() == [1, 0]
        assert events.funnel(["a", "b"], strict=True)["users"].to_pylist() == [1, 0]
        assert events.segment(["a"])["events"].to_pylist() == [1, 0]
    assert (funnel["users"].to_pylist(), funnel.schema.metadata[b"provisional"]) == ([1, 1], b"True")


def test_event_name_from_outside_the_period_is_valid(open_events):
    with open_events([Event(make_march_date(1), "ada"), Event(make_march_date(2), "ada", "purchase")]) as events:
        assert events.funnel(["page_view", "purchase"], last_day=make_march_date(1))["users"].to_pylist() == [1, 0]


@pytest.mark.parametrize("text", ["90s", "1.5m", "1.5 Minutes", " 0.025h "])
def test_duration_formats(text):
    assert parse_duration(text).total_seconds() == 90


def test_flows_by_page_merge_rare_branches_into_other(open_events):
    page_sequences = ["/ /a /b", "/ /a", "/ /b", "/ /c", "/x / /a /a", "/x"]
    visits = [
        Event(make_march_date(1), f"user{number}", name, page)
        for number, sequence in enumerate(page_sequences)
        for page in sequence.split()
        for name in ("page_view", "scroll")
    ]
    with open_events(visits) as events:
        rows = events.flows("/", by="page", collapse=True, branches=1).to_pylist()
    assert [(row["path"], row["users"]) for row in rows] == [
        ("/", 5),
        ("/ > /a", 3),
        ("/ > /a > /b", 1),
        ("/ > (other)", 2),
    ]


FILTERS = [
    "",
    "ga:eventAction==Start Registration",
    "pagePath=@PRODUCTS;deviceCategory!=mobile",
    "ga:pagePath=~^/s(ale|earch)\\?,country==Germany",
    "ga:eventCategory!=Shop;newVsReturning==returning",
    "sessionGoogleAdsCampaignId>1001",
    "sessionGoogleAdsCampaignId==(not set);sessionSource!~^g",
    '{"not": {"field": "customEvent:event_label", "empty": true}}',
    '{"or": [{"field": "pageTitle", "full_regex": "t.nt|hom"}, {"field": "browser", "ends_with": "FOX"}]}',
    'pageTitle==it\'s "a" \\\\ {{ test }} %s `',
]


def test_filter_matches_the_same_users_in_the_data_api_and_the_export(funnel, export):
    day = make_march_date(10)
    shop = generate_shop_events(day, day)
    funnel.ga.add_property(PROPERTY_ID, shop, custom_dimensions=["event_category", "event_label"])
    steps = [funnel.add_step(f"Step {number}", text) for number, text in enumerate(FILTERS)]
    funnel.run_jobs(start_date=day, end_date=day)
    export.write_source_table("events_20260310", shop)
    export.run_jobs()
    with export.open_events() as events:
        user_counts = [events.funnel([NamedStep("Step", text)])["users"][0].as_py() for text in FILTERS]
    assert user_counts == [funnel.read_daily_visitors(step)[day] for step in steps]
    assert len(set(user_counts)) > 7


def test_missing_store_directory_is_named_in_the_error(tmp_path):
    with pytest.raises(Problem, match=r"There is no directory .*nowhere"), open_store(tmp_path / "nowhere"):
        pass
