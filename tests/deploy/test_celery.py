from collections import Counter
from urllib.parse import urlsplit

import psutil
import pytest

from tests.deploy.workload import (
    BUSIEST_PROPERTY_ID,
    GA4_CONCURRENCY_LIMIT,
    PROPERTY_IDS,
    REPORTS,
    compute_visitor_count,
    has_grpc_threads,
)
from webfunnel.ga4.quota import MAX_CONCURRENT_CALLS

pytestmark = pytest.mark.slow


def test_every_step_stores_its_own_counts(workload, celery_results):
    assert celery_results.states == {"ga4_reports": "success", "web_funnel": "success"}
    stored = {
        (row["funnel_step_id"], row["date"]): row["visitors"] for row in celery_results.tables["funnel_step_visitors"]
    }
    assert stored == {
        (step, str(day)): compute_visitor_count(step, day) for step in workload.steps for day in workload.days
    }
    assert {row["property_id"] for row in celery_results.tables["report_events"]} == set(PROPERTY_IDS)


def test_both_workers_ran_tasks_and_none_ran_twice(workload, celery_results):
    counts = [worker.task_count for worker in celery_results.workers]
    print(f"Tasks by worker: {counts}")
    assert len(counts) == 2
    assert min(counts) > 0
    assert sum(counts) == len(celery_results.tasks) == len(workload.steps) + len(REPORTS) * len(PROPERTY_IDS) + 6
    assert {(task["state"], task["try_number"]) for task in celery_results.tasks} == {("success", 1)}


def test_both_dags_and_both_workers_share_one_concurrency_limit(celery_results):
    print(f"Peak concurrent calls: {celery_results.peaks}")
    assert Counter(celery_results.blocked_calls) == {
        "report": len(REPORTS),
        "step": MAX_CONCURRENT_CALLS - len(REPORTS),
    }
    assert (
        celery_results.peaks[BUSIEST_PROPERTY_ID]
        == max(celery_results.peaks.values())
        == MAX_CONCURRENT_CALLS
        <= GA4_CONCURRENCY_LIMIT
    )
    assert celery_results.statuses == {"OK"}


def test_without_the_limit_the_same_steps_exceed_the_ga4_quota(celery_results):
    assert celery_results.unlimited_peak > GA4_CONCURRENCY_LIMIT


def test_workers_import_the_client_before_they_fork_but_open_nothing(workload, celery_results):
    client_ports = {urlsplit(f"//{workload.ga.host}").port, urlsplit(workload.warehouse_url).port}
    assert has_grpc_threads(psutil.Process())  # positive control: the fake server runs here
    for worker in celery_results.workers:
        assert worker.has_imported_grpc
        assert not worker.has_grpc_threads
        assert celery_results.redis_port in worker.remote_ports
        assert not client_ports & worker.remote_ports


def test_everything_listens_on_loopback_only(celery_results):
    assert celery_results.redis_port in {address.port for address in celery_results.addresses}
    assert {address.ip for address in celery_results.addresses} == {"127.0.0.1"}


def test_the_results_equal_the_local_executors(celery_results, local_results):
    print(f"CPU seconds: Celery {celery_results.cpu_seconds:.1f}, local {local_results.cpu_seconds:.1f}")
    assert local_results.states == celery_results.states
    assert all(celery_results.tables.values())
    assert celery_results.tables == local_results.tables
    assert len(celery_results.subjects) == 2
    assert celery_results.subjects == local_results.subjects
