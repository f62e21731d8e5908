"""The copies of post-load queries' results in the warehouse."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.problems import Problem

DAY, NEXT_DAY = make_march_date(10), make_march_date(11)


def write_events(export, day, *users):
    export.write_source_table(f"events_{day:%Y%m%d}", [Event(day, user, params={"a": "\\u0000"}) for user in users])


def test_values_keep_their_types_and_rows_follow_the_event_store(duckdb_export):
    export = duckdb_export
    query = """select date, user_pseudo_id as Visitor, 1.25 as amount, 'inf'::double as ratio, provisional, params,
        make_timestamptz(event_timestamp) as seen_at, null::varchar as note from {{ events }}"""
    export.add_query("visits", query, warehouse=True)
    write_events(export, DAY, "a\tb\n", "a\tb\n")
    export.run_jobs()
    values = ("a\tb\n", Decimal("1.25"), float("inf"), False, [{"key": "a", "value": "\\u0000"}])
    columns = "visitor, amount, ratio, provisional, params, seen_at, note"
    assert (
        export.execute_sql(f"select {columns} from query_visits")
        == [(*values, datetime(2026, 3, 10, 12, tzinfo=UTC), None)] * 2
    )
    write_events(export, DAY, "bo")
    export.run_jobs()
    for statement in ("delete from query_visits", "drop table query_visits"):
        export.execute_sql(statement)
        assert list(export.run_jobs()) == [DAY]
        assert export.execute_sql("select date, visitor from query_visits") == [(DAY, "bo")]
    assert export.run_jobs() == {}


def test_appended_dates_are_copied_with_the_columns_that_each_has(duckdb_export):
    export = duckdb_export
    export.add_query("final", "select date, 1 as old from {{ events }}", mode="append")
    write_events(export, DAY, "ada")
    export.run_jobs()
    export.export_options["queries"] = []
    export.add_query("final", "select date, 2 as new from {{ events }}", mode="append", warehouse=True)
    write_events(export, NEXT_DAY, "ada")
    export.run_jobs()
    assert export.execute_sql("select date, old, new from query_final order by 1") == [
        (DAY, 1, None),
        (NEXT_DAY, None, 2),
    ]


@pytest.mark.parametrize(("column", "message"), [("'a' as n", "n is text.*but integer"), ("1 + 1", "Give it an alias")])
def test_a_column_that_cannot_be_copied_is_named(duckdb_export, column, message):
    export = duckdb_export
    export.add_query("counts", "select date, 1 as n from {{ events }}", warehouse=True)
    write_events(export, DAY, "ada")
    export.run_jobs()
    (export.directory / "counts.sql").write_text(f"select date, {column} from {{{{ events }}}}")
    with pytest.raises(Problem, match=message):
        export.run_jobs()
    assert export.execute_sql("select n from query_counts") == [(1,)]
