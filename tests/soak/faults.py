"""The faults that the soak test injects.

A fault is a generator. It is set up before the day's runs start, then yields while it waits, and
is resumed several times a second until it returns or the day ends.
It calls `record_fault` only once its effect is observed.
"""

from contextlib import suppress
from datetime import UTC, date, datetime
from functools import partial

import psutil
import psycopg

from tests.soak.deployment import FILTERS, SCHEMA
from tests.soak.source_data import EXPIRING_DATES
from webfunnel.dates import DAY

DAILY_DAG_IDS = ("web_funnel", "ga4_reports", "google_ads")
LOAD_TASK_IDS = ("load_step", "load_report", "load_query", "load_date", "run_analysis")


def wait_until(condition):
    while not (result := condition()):
        yield
    return result


def wait_forever():
    yield from wait_until(lambda: False)


def query_warehouse(deployment, statement, *values):
    """Return the rows of `statement`, or none while the warehouse is down."""
    with suppress(psycopg.OperationalError):
        return deployment.execute_sql(statement.format(schema=SCHEMA), *values)
    return []


def inject_ga4_error(kind, times, simulation, rng, record_fault):
    """Fail one of the day's first calls. The fake server calls `should_fail` only when it is about to fail a call."""
    successful_calls = iter(range(rng.randrange(5)))

    def should_fail(_):
        return next(successful_calls, None) is None and record_fault()

    simulation.deployment.ga.inject_failure(kind, rng.choice(times), when=should_fail)
    yield


def inject_ads_error(kind, times, simulation, rng, record_fault, **options):
    def should_fail(call):
        return " FROM campaign " in call.query and record_fault()

    simulation.deployment.ads.inject_failure(kind, rng.choice(times), when=should_fail, **options)
    yield


def revise_source_date(simulation, rng, record_fault):
    """GA, Ads and the application's table all return provisional data for yesterday, for one to five days."""
    deployment = simulation.deployment
    source_data, day = deployment.source_data, deployment.today - DAY

    def finalize_date():
        rows = query_warehouse(deployment, "select sum(event_count) from {schema}.report_pages where date = %s", day)
        if day in source_data.provisional_dates and rows[0][0] not in (None, source_data.count_events(day)):
            record_fault()
        source_data.provisional_dates.discard(day)

    source_data.provisional_dates.add(day)
    simulation.schedule_action(rng.randint(1, 5), finalize_date)
    yield


def inject_export_fault(set_name, has_taken_effect, simulation, rng, record_fault):
    """Add yesterday to the set `set_name` of `SourceData`, for two or three days."""
    deployment, day = simulation.deployment, simulation.deployment.today - DAY
    days = getattr(deployment.source_data, set_name)

    def restore_export():
        if day in days and has_taken_effect(deployment, day):
            record_fault()
        days.discard(day)

    days.add(day)
    simulation.schedule_action(rng.randint(2, 3), restore_export)
    yield


def is_provisional(deployment, day):
    return query_warehouse(deployment, "select 1 from {schema}.export_days where date = %s and provisional", day)


def has_wrong_event_count(deployment, day):
    statement = "select 1 from {schema}.export_days where date = %s and not provisional and events != %s"
    return query_warehouse(deployment, statement, day, deployment.source_data.count_events(day))


def has_failed_load(deployment, day):
    return deployment.airflow.execute_sql(
        "select 1 from task_instance where state = 'failed' and rendered_map_index = %s", str(day)
    )


def kill_task(task_ids, simulation, rng, record_fault, *, times=1, include_worker=False):
    """Kill a task on `times` consecutive tries. `include_worker` also kills its supervising process."""
    airflow = simulation.deployment.airflow
    find_tasks = partial(airflow.find_running_tasks, [rng.choice(task_ids)])
    killed_processes, task_name = set(), None
    while len(killed_processes) < times:
        tasks = yield from wait_until(
            lambda: {name: process for name, process in find_tasks().items() if process not in killed_processes}
        )
        task_name = task_name or min(tasks)
        if not (task := tasks.get(task_name)):
            yield
            continue
        with suppress(psutil.NoSuchProcess):
            if include_worker:
                if (parent := task.parent()) not in airflow.processes["scheduler"].children(recursive=True):
                    return
                parent.kill()
            task.kill()
            killed_processes.add(task)
    record_fault()


def kill_scheduler(simulation, rng, record_fault):
    yield from wait_until(partial(simulation.deployment.airflow.find_running_tasks, [rng.choice(LOAD_TASK_IDS)]))
    simulation.deployment.airflow.kill_scheduler()
    record_fault()


def inject_outage(service, error_text, trigger_task_ids, simulation, rng, record_fault, *, all_day):
    """Stop a server while one of `trigger_task_ids` runs. Restart it after a task's error, or at the day's end."""
    airflow, server = simulation.deployment.airflow, getattr(simulation.deployment, service)
    task_ids = [rng.choice(trigger_task_ids)]
    yield from wait_until(lambda: service not in simulation.stopped and airflow.find_running_tasks(task_ids))
    stopped_at = datetime.now(UTC)
    simulation.stopped.add(service)
    server.stop()
    try:
        error_query = "select 1 from xcom_v2 where key = 'failure' and timestamp > %s and strpos(value::text, %s) > 0"
        yield from wait_until(partial(airflow.execute_sql, error_query, stopped_at, error_text))
        record_fault()
        if all_day:
            yield from wait_forever()
    finally:
        server.start()
        simulation.stopped.remove(service)


inject_warehouse_outage = partial(inject_outage, "warehouse", "The warehouse cannot be reached")
inject_smtp_outage = partial(inject_outage, "inbox", "The mail server of the connection", ["look_up_steps"])


def inject_failure_during_smtp_outage(simulation, rng, record_fault):
    simulation.deployment.ga.inject_failure("no_access", times=None)
    yield from inject_smtp_outage(simulation, rng, record_fault, all_day=True)


def edit_filter(simulation, rng, record_fault):
    """Change the step's filter while the steps are loading."""
    deployment = simulation.deployment
    new_filter = rng.choice([text for text in FILTERS if text != deployment.filter])
    yield from wait_until(partial(deployment.airflow.find_running_tasks, ["load_step"]))
    if deployment.source_data.expired_dates:
        return  # their counts could not be fetched under the new filter
    statement = "update {schema}.funnel_steps set ga_filter = %s where source_table is null returning 1"
    yield from wait_until(partial(query_warehouse, deployment, statement, new_filter))
    deployment.filter, simulation.edited_at = new_filter, datetime.now(UTC)
    record_fault()


def start_backfill(simulation, rng, record_fault):
    """Start a backfill of February, concurrently with the day's scheduled run of the same DAG."""
    airflow = simulation.deployment.airflow
    backfilling_dag_ids = {
        row.dag_id for row in airflow.execute_sql("select dag_id from backfill where completed_at is null")
    }
    if not (available_dag_ids := [dag_id for dag_id in DAILY_DAG_IDS if dag_id not in backfilling_dag_ids]):
        return
    last = date(2026, 2, 27) + rng.randrange(3) * DAY
    form = {"from_date": "2026-02-01T00:00:00Z", "to_date": f"{last}T00:00:00Z"}
    backfill = (
        airflow.api.post("/backfills", json=form | {"dag_id": rng.choice(available_dag_ids)}).raise_for_status().json()
    )
    overlap_query = """
        select 1 from dag_run as reload join dag_run as daily using (dag_id, state)
        where state = 'running' and reload.backfill_id = %s and daily.run_type = 'scheduled'
    """
    yield from wait_until(partial(airflow.execute_sql, overlap_query, backfill["id"]))
    record_fault()


def expire_old_dates(simulation, rng, record_fault):
    """Expire every source's oldest dates, then reload them. Postponed until the last filter edit has been loaded."""
    deployment = simulation.deployment
    success_query = "select 1 from dag_run where dag_id = 'web_funnel' and state = 'success' and start_date > %s"
    if not deployment.airflow.execute_sql(f"{success_query} and run_type = 'scheduled'", simulation.edited_at):
        return
    deployment.source_data.expired_dates |= {*EXPIRING_DATES}
    yield
    for dag_id in DAILY_DAG_IDS:
        deployment.airflow.trigger_run(
            dag_id, {"start_date": str(EXPIRING_DATES.first), "end_date": str(EXPIRING_DATES.last + 7 * DAY)}
        )
    yield from wait_until(
        partial(query_warehouse, deployment, "select 1 from {schema}.load_ledger where outcome = 'kept' limit 1")
    )
    record_fault()


# These last several days, so their effect is observed only on a later day.
MULTI_DAY_FAULTS = ("GA revises a day", "export is late", "export is rewritten", "export is corrupt")
# By name: the planned count in 30 days, and the generator function.
FAULTS = {
    "GA revises a day": (20, revise_source_date),
    "GA 500": (7, partial(inject_ga4_error, "internal", [1, 1, 3])),
    "GA 503": (7, partial(inject_ga4_error, "unavailable", [1, 1, 5])),
    "GA 401": (6, partial(inject_ga4_error, "unauthenticated", [1, 2])),
    "GA 403": (5, partial(inject_ga4_error, "no_access", [1])),
    "GA response is truncated": (7, partial(inject_ga4_error, "truncated_response", [1, 3])),
    "GA concurrency limit": (5, partial(inject_ga4_error, "concurrency", [1])),
    "GA hourly quota": (6, partial(inject_ga4_error, "hourly_quota", [1, 2])),
    "GA daily quota": (4, partial(inject_ga4_error, "daily_quota", [1])),
    "export is late": (6, partial(inject_export_fault, "late_exports", is_provisional)),
    "export is rewritten": (5, partial(inject_export_fault, "provisional_exports", has_wrong_event_count)),
    "export is corrupt": (3, partial(inject_export_fault, "corrupt_exports", has_failed_load)),
    "Ads stream breaks": (10, partial(inject_ads_error, "unavailable", [1, 1, 1, 1, 6], after_batches=2)),
    "Ads quota": (3, partial(inject_ads_error, "quota", [1], retry_seconds=900)),
    "Ads access denied": (3, partial(inject_ads_error, "no_access", [1])),
    "task is killed": (6, partial(kill_task, LOAD_TASK_IDS)),
    "task is killed on every try": (3, partial(kill_task, LOAD_TASK_IDS[1:], times=2)),
    "email is killed on every try": (2, partial(kill_task, ["send_email"], times=2)),
    "asset event task is killed on every try": (
        2,
        partial(kill_task, ["announce_changes", "note_announcement"], times=2),
    ),
    "worker is killed": (2, partial(kill_task, LOAD_TASK_IDS, include_worker=True)),
    "scheduler is killed": (2, kill_scheduler),
    "Postgres restarts": (5, partial(inject_warehouse_outage, LOAD_TASK_IDS[:4], all_day=False)),
    "Postgres is down all day": (2, partial(inject_warehouse_outage, ["look_up_steps", "load_date"], all_day=True)),
    "SMTP restarts": (4, partial(inject_smtp_outage, all_day=False)),
    "SMTP is down all day, and GA denies access": (2, inject_failure_during_smtp_outage),
    "filter is edited": (4, edit_filter),
    "backfill overlaps": (4, start_backfill),
    "old dates expire": (1, expire_old_dates),
}
