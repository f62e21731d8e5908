import subprocess
import sys
from contextlib import closing
from datetime import time, timedelta
from itertools import combinations, pairwise

import grpc
import pytest
from google.analytics.data_v1beta import BetaAnalyticsDataClient
from google.oauth2.service_account import Credentials
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.ga4 import funnel as fake_funnel
from sandbox.ga4.auth import FakeGoogleAuthServer
from tests.support import PROPERTY_ID, make_march_date
from webfunnel.dates import DateRange
from webfunnel.filters.expression import And, Comparison, Condition, Empty, Not, OneOf, Or
from webfunnel.ga4.client import SCOPE, ApiConnection, GA4Client
from webfunnel.ga4.funnel_report import fetch_ordered_funnel
from webfunnel.ga4.responses import QualityFlag
from webfunnel.problems import Problem, RetryAfterError

DAY = make_march_date(10)


def make_equals_condition(field, value):
    return Condition(field, OneOf((value,), case_sensitive=True))


def make_steps(*names):
    return [(name, make_equals_condition("eventName", name)) for name in names]


def make_user_events(user, *names, **fields):
    return [Event(DAY, user, name, time_of_day=time(12, minute), **fields) for minute, name in enumerate(names)]


@pytest.fixture
def fetch_funnel(funnel):
    with funnel.open_source() as source:
        yield lambda steps, days=None, **options: fetch_ordered_funnel(
            source.client, PROPERTY_ID, steps, DateRange(DAY, DAY) if days is None else days, **options
        )


def list_user_counts(report):
    return [row.active_users for row in report.rows]


def test_active_users_are_counted_in_order_and_an_unreached_step_is_zero(funnel, fetch_funnel):
    funnel.set_events(
        make_user_events("in order", "view", "scroll", "buy")
        + make_user_events("backwards", "buy", "view")
        + make_user_events("inactive", "view", "buy", active=False)
        + make_user_events(None, "view", "buy")
    )
    report = fetch_funnel(make_steps("view", "buy", "refund"))
    assert report.rows == [(1, None, 2), (2, None, 1), (3, None, 0)]
    assert (report.quality_flags, report.sampled_share, report.has_omitted_values) == (frozenset(), 1, False)
    assert fetch_funnel(make_steps("refund", "buy")).rows == []


def test_step_window_starts_at_the_previous_step_and_includes_its_end(funnel, fetch_funnel):
    funnel.set_events(make_user_events("a", "view", "cart", "buy"))
    steps, minute = make_steps("view", "cart", "buy"), timedelta(minutes=1)
    assert list_user_counts(fetch_funnel(steps, step_window=minute)) == [1, 1, 1]
    assert list_user_counts(fetch_funnel(steps, step_window=minute - timedelta(microseconds=1))) == [1, 0, 0]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    event_sequences=st.lists(st.text("abc", min_size=2, max_size=7), min_size=3, max_size=8),
    steps=st.text("abc", min_size=2, max_size=4),
    strict=st.booleans(),
    minutes=st.none() | st.integers(1, 3),
)
def test_counts_match_a_brute_force_search(funnel, fetch_funnel, event_sequences, steps, strict, minutes):
    def has_sequence(names, expected_names):
        max_gap = 1 if strict else minutes or len(names)
        return any(
            "".join(names[index] for index in indexes) == expected_names
            and all(b - a <= max_gap for a, b in pairwise(indexes))
            for indexes in combinations(range(len(names)), len(expected_names))
        )

    funnel.set_events(
        event for user, names in enumerate(event_sequences) for event in make_user_events(str(user), *names)
    )
    expected = [
        sum(has_sequence(names, steps[: depth + 1]) for names in event_sequences) for depth in range(len(steps))
    ]
    report = fetch_funnel(make_steps(*steps), strict=strict, step_window=minutes and timedelta(minutes=minutes))
    assert list_user_counts(report) == (expected if expected[0] else [])


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        (None, 3),
        (make_equals_condition("pagePath", "/cart"), 2),
        (make_equals_condition("pagePathPlusQueryString", "/cart?x=1"), 1),
        (make_equals_condition("pageTitle", "Home"), 1),
        (Condition("country", Empty()), 1),
        (And((make_equals_condition("pagePath", "/cart"), Not(Condition("country", Empty())))), 1),
        (Or((make_equals_condition("pagePath", "/"), Condition("country", Empty()))), 2),
    ],
)
def test_filters_are_translated_to_funnel_fields(funnel, fetch_funnel, expression, count):
    funnel.set_events(
        [
            Event(DAY, "a", page="/cart?x=1"),
            Event(DAY, "b", page="/cart", country=None),
            Event(DAY, "c", params={"page_title": "Home"}),
        ]
    )
    assert list_user_counts(fetch_funnel([("2. A name. With dots", expression)])) == [count]


def test_breakdown_follows_the_totals_and_uses_the_value_at_entry(funnel, fetch_funnel):
    later = Event(DAY, "a", "buy", device="desktop", time_of_day=time(13))
    funnel.set_events(
        [
            *make_user_events("a", "view", device="mobile"),
            later,
            *make_user_events("b", "view"),
            *make_user_events("c", "view"),
        ]
    )
    assert fetch_funnel(make_steps("view", "buy"), breakdown="deviceCategory").rows == [
        (1, None, 3),
        (2, None, 1),
        (1, "desktop", 2),
        (2, "desktop", 0),
        (1, "mobile", 1),
        (2, "mobile", 1),
    ]


@pytest.mark.parametrize(("countries", "has_omitted_values"), [(15, False), (16, True)])
def test_omitted_breakdown_values_are_reported(funnel, fetch_funnel, countries, has_omitted_values):
    funnel.set_events(Event(DAY, str(number), "view", country=str(number)) for number in range(countries))
    report = fetch_funnel(make_steps("view"), breakdown="country")
    assert (list_user_counts(report), report.has_omitted_values) == ([countries] + [1] * 15, has_omitted_values)


def test_sampling_sets_a_quality_flag(funnel, fetch_funnel):
    funnel.set_events(Event(DAY, str(number), "view") for number in range(20))
    funnel.site.sample_above_events = 5
    report = fetch_funnel(make_steps("view"))
    assert (list_user_counts(report), report.quality_flags, report.sampled_share) == ([20], {QualityFlag.SAMPLED}, 0.25)


def test_errors_are_retried_and_funnels_have_a_separate_quota(funnel, fetch_funnel):
    funnel.set_events(make_user_events("a", "view"))
    funnel.site.quota.remaining["tokens_per_day"] = 0
    funnel.site.funnel_quota.remaining["tokens_per_day"] = 1
    funnel.ga.inject_failure("unavailable")
    funnel.ga.inject_failure("concurrency")
    assert (list_user_counts(fetch_funnel(make_steps("view"))), len(funnel.sleep_durations)) == ([1], 2)
    with pytest.raises(RetryAfterError, match="daily GA quota"):
        fetch_funnel(make_steps("view"))


def test_request_uses_the_client_credentials_and_an_access_error_names_them(funnel, tmp_path):
    reader = "reader@sandbox.example"
    with (
        FakeGoogleAuthServer(tmp_path) as auth,
        FakeGA4Server(auth=auth) as ga,
        funnel.open_source() as source,
    ):
        ga.add_property(PROPERTY_ID, make_events(make_user_events("a", "view")))
        credentials = Credentials.from_service_account_info(auth.create_key(reader), scopes=[SCOPE])
        transport = BetaAnalyticsDataClient.get_transport_class("grpc")(
            host=ga.host,
            credentials=credentials,
            ssl_channel_credentials=grpc.ssl_channel_credentials(auth.ca_file.read_bytes()),
            always_use_jwt_access=True,
        )
        connection = ApiConnection(BetaAnalyticsDataClient(transport=transport), credentials)
        with closing(GA4Client(lambda: connection, source.client.quota)) as client:
            arguments = (client, PROPERTY_ID, make_steps("view"), DateRange(DAY, DAY))
            with pytest.raises(Problem, match=f"add {reader} as a Viewer"):
                fetch_ordered_funnel(*arguments)
            auth.viewers.add(reader)
            assert list_user_counts(fetch_ordered_funnel(*arguments)) == [1]
    assert [call.caller for call in ga.calls] == [reader] * 2


def test_unsupported_field_has_a_specific_hint(fetch_funnel):
    with pytest.raises(Problem, match=r"landingPage.*on another field"):
        fetch_funnel([("Landed", make_equals_condition("landingPage", "/"))])


@pytest.mark.parametrize(("name", "value"), [("TABLE_METRICS", ("users",)), ("TOTAL", "ALL")])
def test_unknown_response_format_is_an_error_instead_of_zeros(funnel, fetch_funnel, monkeypatch, name, value):
    funnel.set_events(make_user_events("a", "view"))
    monkeypatch.setattr(fake_funnel, name, value)
    with pytest.raises(Problem, match="unsupported response format"):
        fetch_funnel(make_steps("view"), breakdown="country")


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([], {}, "has 0"),
        (make_steps("view") * 11, {}, "has 11"),
        (make_steps("view"), {"days": DateRange(make_march_date(2), make_march_date(1))}, "ends before it begins"),
        (make_steps("view", "buy"), {"step_window": timedelta(0)}, "no time between"),
        ([("Busy", Condition("sessions", Comparison(">", 1), is_metric=True))], {}, "the metric sessions"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_request(funnel, fetch_funnel, steps, options, message):
    with pytest.raises(Problem, match=message):
        fetch_funnel(steps, **options)
    assert funnel.ga.calls == []


def test_the_alpha_client_is_not_imported_until_it_is_needed():
    script = "import sys, webfunnel.ga4.funnel_report; print('google.analytics.data_v1alpha' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
