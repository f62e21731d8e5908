from functools import partial

import pytest

from tests.support import PROPERTY_ID
from webfunnel.orchestration.hooks.warehouse import open_warehouse_session
from webfunnel.settings import Settings


@pytest.mark.parametrize(("extra", "seconds"), [("", "5"), ("?connect_timeout=20", "20")])
def test_the_connection_overrides_the_connect_timeout(database, warehouse_url, monkeypatch, extra, seconds):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url + extra)
    with open_warehouse_session(
        Settings(property_id=PROPERTY_ID, schema=database.schema), connect_timeout_seconds=5
    ) as db:
        assert db.connection.info.get_parameters()["connect_timeout"] == seconds


@pytest.mark.parametrize("limited_by", ["page", "connection"])
def test_the_preview_of_a_slow_table_times_out_and_keeps_the_input(page, funnel, monkeypatch, limited_by):
    funnel.execute_sql("create view slow as select date '2026-03-15' as day, 'ann' as who from pg_sleep(5)")
    funnel.options["funnels"] = {"tables": [table := f"{funnel.schema}.slow"]}
    if limited_by == "page":
        monkeypatch.setattr("webfunnel.ui.request_context.STATEMENT_TIMEOUT_SECONDS", 0.5)
    else:
        page.backend.connect = partial(funnel.connect, options="-c statement_timeout=500ms")
    form = {"name": "Slow", "source": "table", "source_table": table, "date_column": "day", "user_column": "who"}
    rejected = page.post("/steps/new", form | {"funnel": "main", "action": "try"}, 409)
    assert f"{table} timed out" in rejected.text
    page.post("/steps/new", rejected.get_form_values())
    assert funnel.execute_sql("select name, source_table from funnel_steps") == [("Slow", table)]


def test_a_view_and_an_edit_time_out_waiting_for_a_lock(page, funnel, monkeypatch):
    path = f"/steps/{funnel.add_step()}"
    form = page.get(path).get_form_values() | {"name": "Mine"}
    monkeypatch.setattr("webfunnel.ui.request_context.STATEMENT_TIMEOUT_SECONDS", 0.3)
    with funnel.connect() as connection:
        connection.execute(f"lock {funnel.schema}.funnel_steps")
        assert "The warehouse timed out" in page.get("/", 503).text
        assert page.post(path, form, 409).get_form_values()["name"] == "Mine"
