import re

import pytest

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.problems import Problem

DAY = make_march_date(17)


@pytest.fixture
def export(bigquery_export):
    bigquery_export.write_source_table("events_intraday_20260317", [Event(DAY, "early")])
    return bigquery_export


def test_each_query_reads_one_table_with_a_byte_limit_and_an_idle_run_makes_none(export):
    export.run_jobs()
    queries = [request["query"] for request in export.bigquery.requests]
    assert {len(set(re.findall("`.*?`", query["query"]))) for query in queries} == {1}
    assert {query["maximumBytesBilled"] for query in queries} == {str(100 * 10**9)}
    with export.bigquery.create_client() as client:
        table = client.get_table(f"{export.export_options['store']}.events")
    assert (table.time_partitioning.field, table.clustering_fields) == ("date", ["event_name", "user_pseudo_id"])

    export.bigquery.reset()
    export.clock.advance(hours=2)
    assert export.run_jobs() == {}
    assert export.bigquery.calls
    assert export.bigquery.requests == []


@pytest.mark.slow
def test_only_planning_lists_the_dataset(export):
    export.write_source_table("events_20260316", [Event(make_march_date(16), "final")])
    assert len(export.run_jobs()) == 2
    assert sum(call.path.partition("?")[0].endswith("/tables") for call in export.bigquery.calls) == 1


def test_a_query_over_the_byte_limit_names_the_setting(export):
    export.bigquery.set_bytes_per_query(101 * 10**9)
    with pytest.raises(Problem, match=r"Raise export\.max_gigabytes_billed above 100"):
        export.run_jobs()
    export.export_options["max_gigabytes_billed"] = 200
    assert list(export.run_jobs()) == [DAY]


@pytest.mark.slow
def test_the_shard_is_selected_again_if_it_is_dropped_during_the_query(export):
    def replace_intraday_table(call):
        if "destinationTable" in (call.configuration or {}).get("query", {}):
            export.bigquery.before_response(lambda call: None)
            export.write_source_table("events_20260317", [Event(DAY, "final")])
            export.drop_source_table("events_intraday_20260317")

    export.bigquery.before_response(replace_intraday_table)
    export.run_jobs()
    assert export.read_event_column("user_pseudo_id") == ["final"]


def test_a_permission_error_names_the_roles_and_a_missing_dataset_the_settings(export):
    export.bigquery.inject_failure(403)
    with pytest.raises(Problem, match="Data Viewer on the export's dataset"):
        export.run_jobs()
    export.export_options["source"] = "my-project.typo"
    with pytest.raises(Problem, match=r"typo.*Check export\.source"):
        export.run_jobs()
