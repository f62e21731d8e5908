import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest
from google.api_core import exceptions

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server

REQUEST = {
    "property": "properties/1",
    "dimensions": [{"name": "date"}],
    "metrics": [{"name": "totalUsers"}],
    "date_ranges": [{"start_date": "30daysAgo", "end_date": "yesterday"}],
    "return_property_quota": True,
}


@pytest.fixture
def clock():
    return SimpleNamespace(now=datetime(2025, 3, 5, 6, tzinfo=UTC))  # 22:00 Pacific


@pytest.fixture
def ga(clock):
    with FakeGA4Server(clock=lambda: clock.now) as ga:
        yield ga


@pytest.fixture
def ga4_property(ga):
    return ga.add_property(1, make_events(Event(date(2025, 3, day), "ann") for day in (1, 2)))


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        ("internal", exceptions.InternalServerError, "Internal error"),
        ("unavailable", exceptions.ServiceUnavailable, "unavailable"),
        ("concurrency", exceptions.ResourceExhausted, "concurrent requests"),
        ("hourly_quota", exceptions.ResourceExhausted, "for a project per hour"),
        ("daily_quota", exceptions.ResourceExhausted, "tokens per day"),
        ("no_access", exceptions.PermissionDenied, "sufficient permissions"),
        ("api_disabled", exceptions.PermissionDenied, 'reason: "SERVICE_DISABLED"'),
        ("unauthenticated", exceptions.Unauthenticated, "invalid authentication"),
    ],
)
def test_injected_failure_applies_once_and_is_recorded(ga, client, kind, error, message):
    ga.inject_failure(kind)
    with pytest.raises(error, match=message) as raised:
        client.run_report(REQUEST)
    client.run_report(REQUEST)
    assert [call.status for call in ga.calls] == [raised.value.grpc_status_code.name, "OK"]


def test_unlimited_failure_applies_to_matching_calls_until_cleared(ga, client):
    ga.inject_failure("truncated_response", times=None, when=lambda call: call.reports[0].limit == 7)
    reports = [client.run_report(REQUEST | {"limit": limit}) for limit in (7, 8, 7)]
    ga.clear_failures()
    reports.append(client.run_report(REQUEST | {"limit": 7}))
    assert [(len(report.rows), report.row_count) for report in reports] == [(1, 2), (2, 2), (1, 2), (2, 2)]


def test_unknown_failure_kind_is_rejected(ga):
    with pytest.raises(ValueError, match="use one of internal"):
        ga.inject_failure("intern")


def test_calls_are_recorded(ga, client):
    client.batch_run_reports({"property": "properties/1", "requests": [REQUEST, REQUEST]})
    client.get_metadata(name="properties/1/metadata", metadata=[("x-note", "hello")])
    recorded = [(call.method, call.property_id, len(call.reports)) for call in ga.calls]
    assert recorded == [("BatchRunReports", 1, 2), ("GetMetadata", 1, 0)]
    assert ga.calls[1].metadata["x-note"] == "hello"


def test_events_replaced_during_a_call_affect_only_the_next_response(ga, ga4_property, client):
    ga.before_response = lambda call: ga4_property.set_events(make_events([]))
    assert [client.run_report(REQUEST).row_count for _ in range(2)] == [2, 0]


def test_latency_can_exceed_a_deadline(ga, client):
    ga.latency_seconds = 30
    with pytest.raises(exceptions.DeadlineExceeded):
        client.run_report(REQUEST, timeout=0.05)


def test_longer_date_ranges_cost_more_tokens(client):
    year_request = REQUEST | {"date_ranges": [{"start_date": "365daysAgo", "end_date": "yesterday"}]}
    hourly_buckets = [client.run_report(report).property_quota.tokens_per_hour for report in (REQUEST, year_request)]
    assert [(bucket.consumed, bucket.remaining) for bucket in hourly_buckets] == [(1, 39_999), (7, 39_992)]
    assert "property_quota" not in client.run_report(REQUEST | {"return_property_quota": False})


@pytest.mark.parametrize(
    ("bucket", "message", "minutes"),
    [("tokens_per_hour", "per hour", 60), ("tokens_per_day", "per day", 120)],
)
def test_empty_bucket_rejects_requests_until_it_refills(clock, ga4_property, client, bucket, message, minutes):
    ga4_property.quota.remaining[bucket] = 1
    client.run_report(REQUEST)
    clock.now += timedelta(minutes=minutes - 1)
    with pytest.raises(exceptions.ResourceExhausted, match=message):
        client.run_report(REQUEST)
    clock.now += timedelta(minutes=1)
    assert client.run_report(REQUEST).rows


def test_ten_server_errors_exhaust_the_server_error_quota(ga, client):
    ga.inject_failure("unavailable", times=10)
    for _ in range(10):
        with pytest.raises(exceptions.ServiceUnavailable):
            client.run_report(REQUEST)
    with pytest.raises(exceptions.ResourceExhausted, match="server errors"):
        client.run_report(REQUEST)


def test_eleventh_concurrent_call_is_rejected(ga, ga4_property, client):
    barrier = threading.Barrier(11, timeout=10)
    ga.before_response = lambda call: (barrier.wait(), barrier.wait())
    with ThreadPoolExecutor(10) as pool:
        futures = [pool.submit(client.run_report, REQUEST) for _ in range(10)]
        barrier.wait()
        with pytest.raises(exceptions.ResourceExhausted, match="concurrent requests"):
            client.run_report(REQUEST)
        barrier.wait()
    assert [future.result().row_count for future in futures] == [2] * 10
    assert ga4_property.peak_concurrency == 11
