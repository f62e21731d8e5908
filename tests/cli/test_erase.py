"""`webfunnel erase`."""

from pathlib import Path

import pytest
from airflow.sdk.exceptions import ParamValidationError
from click.testing import CliRunner

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.cli.app import app
from webfunnel.orchestration import erasure
from webfunnel.orchestration.dag_factory import create_dags

DAY = make_march_date(10)


def test_erasure_needs_ids_and_a_confirmation(webfunnel, configure, duckdb_export):
    export = duckdb_export
    export.write_source_table("events_20260310", [Event(DAY, "1.10"), Event(DAY, "b", user_id="B"), Event(DAY, "c")])
    export.run_jobs()
    locations = {name: str(export.directory / name) for name in ("source", "store")}
    configure(schema=export.schema, export=locations)
    assert "An id is missing or empty" in webfunnel("erase", "--user-id", "", "--yes", fails=True)

    declined = CliRunner().invoke(app, ["erase", "--user-pseudo-id", "1.10"], input="n\n")
    assert (declined.exit_code, "Matching events: 1, on 2026-03-10." in declined.output) == (1, True)
    assert (len(export.read_events()), export.execute_sql("select * from export_suppressions")) == (3, [])

    Path("ids.txt").write_text("1.10\n")
    assert "Rows deleted from events: 2." in webfunnel("erase", "--file", "ids.txt", "--user-id", "B", "--yes")
    assert export.read_event_column("user_pseudo_id") == ["c"]


def test_the_dag_erases_the_ids_of_its_parameters(webfunnel, configure, duckdb_export, monkeypatch):
    export = duckdb_export
    export.write_source_table("events_20260310", [Event(DAY, "1.10"), Event(DAY, "c")])
    export.run_jobs()
    configure(schema=export.schema, export={name: str(export.directory / name) for name in ("source", "store")})
    [dag] = create_dags("webfunnel_erase")
    with pytest.raises(ParamValidationError):
        dag.params["user_pseudo_ids"] = [1.10]
    dag.params["user_pseudo_ids"] = ["1.10"]
    monkeypatch.setattr(erasure, "get_current_context", lambda: {"params": dag.params.validate()})
    dag.get_task("erase").python_callable()
    assert export.read_event_column("user_pseudo_id") == ["c"]
