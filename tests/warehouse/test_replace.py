from datetime import date

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.replace import Table, replace_rows

DATES = st.integers(1, 8).map(lambda day: date(2026, 1, day))
VALUES = st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=3)
ROWS = st.dictionaries(DATES, VALUES)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(stored_rows=ROWS, fetched_rows=ROWS, dates=st.sets(DATES))
def test_replacement_writes_only_changed_rows_that_match_the_filter(database, stored_rows, fetched_rows, dates):
    with open_warehouse(database.connect, "pg_temp") as db, db.transaction():
        db.connection.execute('create table "odd %name" (day date primary key, "a value" text, loaded_at timestamptz)')
        table = Table("odd %name", ("day",), ("a value",))
        replace_rows(db, table, {"day": list(stored_rows)}, stored_rows.items())
        changed_row_count = replace_rows(db, table, {"day": list(dates)}, fetched_rows.items())
        actual_rows = dict(db.connection.execute('select day, "a value" from "odd %name"').fetchall())
    retained_rows = {day: value for day, value in stored_rows.items() if day not in dates}
    assert actual_rows == retained_rows | {day: value for day, value in fetched_rows.items() if day in dates}
    assert changed_row_count == len({day for day, _ in stored_rows.items() ^ actual_rows.items()})
