import csv
import io
from datetime import date

from sandbox.events import Event
from sandbox.shop import generate_shop_events
from tests.cli.conftest import configure, webfunnel  # noqa: F401
from tests.support import list_dates, make_march_date
from webfunnel.dates import DAY, DateRange
from webfunnel.funnel import diagnosis
from webfunnel.funnel.diagnosis import diagnose_run, explain_date
from webfunnel.funnel.findings import format_finding, read_findings
from webfunnel.settings.funnels import DEFAULT_BREAKDOWNS

LAST_FINAL_DATE, LAST_DATE = make_march_date(15), make_march_date(17)


def load_shop(funnel, drop_dates, last_date=LAST_DATE):
    """Load 12 days, on which half of 100 users per device add to their cart, or 5 mobile users on `drop_dates`."""
    dates = list_dates(last_date - 11 * DAY, last_date)
    funnel.set_events(
        Event(day, f"{device}{number}", "add_to_cart" if number < cart_count else "page_view", device=device)
        for day in dates
        for device, cart_count in (("desktop", 50), ("mobile", 5 if day in drop_dates else 50))
        for number in range(100)
    )
    funnel.options |= {"funnels": {"breakdowns": ["deviceCategory"]}, "history_start": dates[0]}
    if not funnel.execute_sql("select * from funnel_steps"):
        funnel.add_step("Visited", "")
        funnel.add_step("Carted", "eventName==add_to_cart")
    return list(funnel.run_jobs().values())


def diagnose_results(funnel, results):
    with funnel.open_context() as context:
        return diagnose_run(context.db, context.settings, results)


def test_continuing_drop_is_reported_once_stored_per_date_and_deleted_if_revised(funnel):
    drop_dates = list_dates(LAST_FINAL_DATE, LAST_DATE)
    results = load_shop(funnel, drop_dates)
    assert list(map(format_finding, diagnose_results(funnel, results))) == [
        "Carted: mobile had 5 visitors on 17 March, where 50 were expected. Other devices were normal. "
        "The drop is continuing since 15 March. The day is provisional, so GA4 may still revise it."
    ]
    stored_rows = funnel.execute_sql("select * from funnel_anomalies order by date")
    diagnose_results(funnel, results)
    assert funnel.execute_sql("select * from funnel_anomalies order by date") == stored_rows
    with funnel.open_context() as context:
        findings = read_findings(context.db, "main", DateRange(date.min, date.max))
    assert {finding.date: finding.provisional for finding in findings} == {
        day: day > LAST_FINAL_DATE for day in drop_dates
    }

    backfill_results = list(funnel.run_jobs(start_date=make_march_date(10), end_date=make_march_date(14)).values())
    assert diagnose_results(funnel, backfill_results) == diagnose_results(funnel, []) == []
    assert diagnose_results(funnel, load_shop(funnel, [])) == funnel.execute_sql("select * from funnel_anomalies") == []


def test_changed_filter_deletes_the_steps_findings(funnel):
    diagnose_results(funnel, load_shop(funnel, [LAST_FINAL_DATE]))
    funnel.run_jobs()
    with funnel.open_context() as context:
        assert len(read_findings(context.db, "main", DateRange(date.min, date.max))) == 1
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view' where name = 'Carted'")
    funnel.run_jobs()
    assert funnel.execute_sql("select * from funnel_anomalies") == []


def test_flagged_counts_raise_no_finding_and_limited_segments_still_do(funnel, monkeypatch):
    results = load_shop(funnel, [LAST_FINAL_DATE])
    for flag in ("sampled", "thresholded", "other_row", "partial"):
        for table in ("funnel_step_visitors", "funnel_step_breakdown_days"):
            funnel.execute_sql(
                f"update {table} set doubts = %s where date = %s and funnel_step_id = 2", [flag], LAST_FINAL_DATE
            )
        assert diagnose_results(funnel, results) == []
    funnel.execute_sql("update funnel_step_visitors set doubts = '{}'")
    assert [finding.kind for finding in diagnose_results(funnel, results)] == ["step"]
    with funnel.open_context() as context:
        [note] = explain_date(context.db, context.settings, "main", LAST_FINAL_DATE).notes
    assert note.startswith("Carted was not tested by deviceCategory.")

    funnel.execute_sql("update funnel_step_breakdown_days set doubts = '{}'")
    funnel.execute_sql(
        "insert into funnel_step_breakdown_visitors select date, funnel_step_id, dimension, 'rare ' || number, 1 "
        "from funnel_step_breakdown_days, generate_series(1, 20) as number"
    )
    monkeypatch.setattr(diagnosis, "MAX_SEGMENTS", 3)
    assert [(finding.value, finding.expected) for finding in diagnose_results(funnel, results)] == [("mobile", 50)]


def test_sample_shop_has_no_finding_in_two_months(funnel):
    funnel.site.set_events(generate_shop_events(date(2026, 1, 10), LAST_DATE))
    funnel.options |= {"funnels": {"breakdowns": DEFAULT_BREAKDOWNS}, "history_start": date(2026, 1, 10)}
    funnel.add_step("Carted", "eventName==add_to_cart")
    funnel.add_step("Bought")
    diagnose_results(funnel, list(funnel.run_jobs().values()))
    assert funnel.execute_sql("select count(*) from funnel_step_breakdown_days") == [(2 * 4 * 67,)]
    assert funnel.execute_sql("select * from funnel_anomalies") == []


def test_explain_lists_the_findings_of_any_loaded_date(funnel, configure, webfunnel, tmp_path):  # noqa: F811
    yesterday = funnel.clock.now.date() - DAY
    funnel.add_step("Visited", "")
    assert "has no loaded dates" in webfunnel("explain", "main", fails=True)
    funnel.add_step("Carted", "eventName==add_to_cart")
    load_shop(funnel, [yesterday], yesterday)
    configure(funnels=funnel.options["funnels"])
    assert "Carted: mobile had 5 visitors on " in webfunnel("explain", "main")

    output = webfunnel("explain", "main", "--date", yesterday, "--format", "csv")
    [row] = csv.DictReader(io.StringIO(output))
    expected = {"name": "Carted", "dimension": "deviceCategory", "value": "mobile", "expected": "50.0", "actual": "5"}
    assert row.items() >= expected.items()
    webfunnel("explain", "main", "--date", yesterday, "--output", tmp_path / "findings.csv")
    assert (tmp_path / "findings.csv").read_text() == output

    assert webfunnel("explain", "main", "--date", yesterday - DAY).startswith("No significant drop was found in main")
    assert "Carted was not tested" in webfunnel("explain", "main", "--date", yesterday - 9 * DAY)
    assert "Did you mean main?" in webfunnel("explain", "mian", fails=True)
    for day in ("0001-01-01", yesterday + DAY):
        assert f"is not loaded for {day}" in webfunnel("explain", "main", "--date", day, fails=True)
