"""The funnel and the reports of five properties, loaded once by Celery workers and once by the local executor."""

import os
from types import SimpleNamespace

import pytest

from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Airflow, CeleryAirflow, Redis
from tests.deploy.workload import WORKER_SLOTS, Workload, inspect_worker

STEP_COUNT = int(os.environ.get("WEBFUNNEL_TEST_STEPS", "200"))


@pytest.fixture(scope="package")
def workload(scratch_directory, warehouse_server, mail_server):
    with FakeGA4Server() as ga:
        ga.latency_seconds = 0.5
        yield Workload(
            scratch_directory / "workload", ga, warehouse_server.create_database("workload"), mail_server, STEP_COUNT
        )


@pytest.fixture(scope="package")
def metadata_url(metadata_server):
    return metadata_server.create_database("workload")


@pytest.fixture(scope="package")
def celery_results(workload, metadata_url):
    with (
        Redis(workload.directory / "redis") as redis,
        CeleryAirflow(
            workload.directory / "airflow", metadata_url, redis.url, slots=WORKER_SLOTS, **workload.options
        ) as airflow,
    ):
        results = workload.run_dags(airflow, force_concurrency=True)
        workers = [inspect_worker(worker) for worker in airflow.workers]
        addresses = workload.list_listening_addresses()
        unlimited_peak = workload.measure_unlimited_peak(airflow)
    return SimpleNamespace(
        **vars(results), workers=workers, addresses=addresses, unlimited_peak=unlimited_peak, redis_port=redis.port
    )


@pytest.fixture(scope="package")
def local_results(workload, metadata_url):
    with Airflow(workload.directory / "airflow", metadata_url, **workload.options) as airflow:
        return workload.run_dags(airflow)
