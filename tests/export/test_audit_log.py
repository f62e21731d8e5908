import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import audit_log
from webfunnel.export.audit_log import parse_created_table

TABLE = "123456.analytics_1.events_20260317"  # the log may name a project by its number


@pytest.mark.parametrize("format", ["old", "new", "new_job"])
def test_only_a_written_events_table_of_the_dataset_is_parsed(format):
    for rewritten in (False, True):
        message = audit_log.build_load_entry(TABLE, format, rewritten=rewritten)
        assert str(parse_created_table(message, "analytics_1")) == "events_20260317"
    other_messages = [
        build_entry(TABLE, format)
        for build_entry in (
            audit_log.build_failed_load_entry,
            audit_log.build_deletion_entry,
            audit_log.build_read_entry,
        )
    ]
    other_messages += [
        audit_log.build_load_entry(table, format)
        for table in ("p.analytics_2.events_20260317", "p.analytics_1.users_20260317")
    ]
    assert [parse_created_table(message, "analytics_1") for message in other_messages] == [None] * 5


def test_a_captured_entry_of_a_query_is_ignored(shared_data):
    message = (shared_data / "ga4-export/audit-log-v1-jobcompleted.json").read_bytes()
    job = json.loads(message)["protoPayload"]["serviceData"]["jobCompletedEvent"]["job"]
    assert parse_created_table(message, job["jobConfiguration"]["query"]["destinationTable"]["datasetId"]) is None


KEYS = st.sampled_from(["protoPayload", "metadata", "resourceName", "tableCreation", "jobChange", "after", "job"])
ARBITRARY_JSON = st.recursive(
    st.none() | st.integers() | st.just("DONE"), lambda part: st.lists(part) | st.dictionaries(KEYS, part)
)


@given(st.binary() | ARBITRARY_JSON.map(lambda document: json.dumps(document).encode()) | st.just(b"[" * 100_000))
def test_arbitrary_input_is_ignored(message):
    assert parse_created_table(message, "analytics_1") is None
