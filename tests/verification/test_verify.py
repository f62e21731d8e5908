"""`webfunnel verify`, on 18 March 2026. The lookback starts on the 9th, and the 15th is the latest final date."""

import re

import pytest
from click.testing import CliRunner

from sandbox.events import Event
from tests.cli.conftest import configure  # noqa: F401
from tests.support import ROOT, generate_events, make_march_date
from webfunnel import dates
from webfunnel.cli.app import app

OLD_DATE, RECENT_DATE = make_march_date(7), make_march_date(15)


@pytest.fixture
def verify(funnel, configure, warehouse_url, monkeypatch):  # noqa: F811
    """A function that runs the command, and returns its exit code and its output with single spaces."""
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url)
    monkeypatch.setattr(dates, "get_current_time", funnel.clock)
    funnel.options["history_start"] = OLD_DATE

    def run_command(*arguments):
        result = CliRunner().invoke(app, ["verify", *map(str, arguments)], catch_exceptions=False)
        return result.exit_code, re.sub(" +", " ", result.output)

    return run_command


@pytest.fixture
def step(funnel, verify):
    step = funnel.add_step()
    funnel.run_jobs()
    return step


def read_all_tables(funnel):
    tables = funnel.execute_sql("select tablename from pg_tables where schemaname = %s", funnel.schema)
    return {table: funnel.execute_sql(f"select xmin::text, * from {table}") for (table,) in tables}


def test_equal_counts_pass_with_one_simple_request_each_and_no_write(funnel, verify, step):
    tables_before = read_all_tables(funnel)
    funnel.ga.calls.clear()
    exit_code, output = verify("--dates", 3, "--seed", 1)
    assert (exit_code, output.splitlines()[-2:]) == (
        0,
        ["main / Bought 2026-03-15 3 3", "Compared: 3. Different: 0. Unexpected: 0."],
    )
    requests = [request for call in funnel.ga.calls for request in call.reports]
    assert [len(request.dimensions) for request in requests] == [0, 0, 0]
    assert all(request.date_ranges[0].start_date == request.date_ranges[0].end_date for request in requests)
    assert read_all_tables(funnel) == tables_before
    assert verify("--dates", 3, "--seed", 1) == (exit_code, output)


def test_the_manual_shows_the_output(funnel, verify, step):
    funnel.set_events([*generate_events(OLD_DATE, RECENT_DATE), Event(RECENT_DATE, "late", "purchase")])
    assert verify("--dates", 3, "--seed", 1)[1] in re.sub(" +", " ", (ROOT / "docs/verifying.md").read_text())


@pytest.mark.parametrize(
    ("day", "change", "expected_exit_code", "expected_text"),
    [
        (OLD_DATE, "lose", 0, "3 0 The source no longer has all of this date"),
        (OLD_DATE, "remove_purchases", 1, "3 0 The source changed after the lookback"),
        (OLD_DATE, "add", 1, "3 4 The source changed after the lookback"),
        (RECENT_DATE, "add", 0, "3 4 The source has revised a date in the lookback"),
        (OLD_DATE, "threshold", 0, "3 4 GA4 flags its new response as thresholded"),
        (OLD_DATE, "flag_stored", 0, "3 4 The stored count is flagged sampled"),
        (OLD_DATE, "estimate", 0, "100 101 Within 1.6%"),
    ],
)
def test_a_difference_has_its_likely_cause(funnel, verify, step, day, change, expected_exit_code, expected_text):
    events = generate_events(OLD_DATE, RECENT_DATE)
    if change in ("lose", "remove_purchases"):
        events = [event for event in events if event.day != day or (change != "lose" and event.name != "purchase")]
    else:
        events += [Event(day, f"late{index}", "purchase") for index in range(98 if change == "estimate" else 1)]
    funnel.set_events(events)
    funnel.site.thresholded = change == "threshold"
    if assignment := {"flag_stored": "doubts = '{sampled}'", "estimate": "visitors = 100"}.get(change):
        funnel.execute_sql(f"update funnel_step_visitors set {assignment} where date = %s", day)
    funnel.execute_sql("delete from funnel_step_visitors where date <> %s", day)
    exit_code, output = verify()
    assert exit_code == expected_exit_code
    assert f"{day} {expected_text}" in output


def test_a_count_that_depends_on_the_date_dimension_is_reported(funnel, verify, step):
    funnel.execute_sql("delete from funnel_step_visitors where date <> %s", OLD_DATE)

    funnel.set_events(generate_events(OLD_DATE, OLD_DATE, buyers=5))
    # After the request without a dimension, the next one gets the stored count.
    funnel.ga.before_response = lambda call: call.reports and funnel.set_events(generate_events(OLD_DATE, OLD_DATE))
    exit_code, output = verify()
    assert (exit_code, "3 5 GA4 gives the stored count only with the date dimension" in output) == (1, True)


def test_the_export_adds_the_count_from_its_events(funnel, verify, step, configure, duckdb_export):  # noqa: F811
    duckdb_export.write_source_table("events_20260315", generate_events(RECENT_DATE, RECENT_DATE, buyers=4))
    duckdb_export.run_jobs()
    configure(export=duckdb_export.export_options)
    exit_code, output = verify("--dates", 9)
    assert (exit_code, output.splitlines()[0]) == (0, "step date warehouse source export likely cause")
    assert "2026-03-14 3 3\nmain / Bought 2026-03-15 3 3 4\n" in output


def test_a_table_step_is_counted_again(funnel, verify, configure):  # noqa: F811
    funnel.execute_sql(
        "create table payments as select day::date, payer "
        "from generate_series('2026-03-05'::date, '2026-03-17', '1 day') as day, unnest(array['a', 'b']) as payer"
    )
    funnel.add_table_step("Paid", "payments", "day", "payer")
    funnel.run_jobs()
    configure(funnels=funnel.options["funnels"])
    funnel.execute_sql("delete from payments where day < '2026-03-07' or (day < '2026-03-09' and payer = 'a')")
    exit_code, output = verify("--dates", 9)
    assert exit_code == 1
    assert "2026-03-07 2 1 The source no longer has all of this date" in output
    assert "2026-03-08 2 1 The source changed after the lookback" in output


def test_a_failing_or_edited_step_stops_no_other(funnel, verify, step):
    funnel.add_step("Broken", "nonsense==1")
    funnel.add_step("New", "eventName==sign_up")
    exit_code, output = verify("--dates", 1)
    assert exit_code == 1
    for text in ("main / Broken failed: ", "main / New has no final count", "Compared: 1. Different: 0."):
        assert text in output
    assert [verify(name)[0] for name in ("Bought", "New")] == [0, 1]


def test_an_invalid_request_names_its_fix(funnel, verify, configure):  # noqa: F811
    assert "no active step" in verify()[1]
    funnel.add_step()
    assert "Did you mean Bought?" in verify("Bougt")[1]
    assert "limit of 500 comparisons" in verify("--dates", 501)[1]
    configure(schema=f"{funnel.schema}_new")
    assert "webfunnel migrate" in verify()[1]
    assert funnel.execute_sql("select to_regnamespace(%s)", f"{funnel.schema}_new") == [(None,)]
