import gzip
import json
from datetime import date

import pyarrow.parquet as pq
import pytest

from sandbox.events import Event, make_events
from sandbox.export import convert_to_intraday, write_shard

EVENTS = make_events(Event(date(2025, 3, 1), user, params={"value": 1.5}) for user in ("a", None, "é"))


def test_shard_is_one_file_and_leaves_no_temporary_file(tmp_path):
    [path] = write_shard(tmp_path, "events_20250301", EVENTS)
    assert list(tmp_path.iterdir()) == [path] == [tmp_path / "events_20250301.parquet"]
    assert pq.read_table(path).to_pylist() == EVENTS.to_pylist()


@pytest.mark.parametrize("parts", [2, 5])
def test_parts_are_numbered_and_contain_each_row_once(tmp_path, parts):
    paths = write_shard(tmp_path, "events_20250301", EVENTS, parts=parts)
    assert (len(paths), paths[1].name) == (parts, "events_20250301-000000000001.parquet")
    assert pq.read_table(paths).to_pylist() == EVENTS.to_pylist()


@pytest.mark.parametrize(("format", "decode"), [("jsonl", bytes), ("jsonl.gz", gzip.decompress)])
def test_json_quotes_integers_and_omits_nulls(tmp_path, format, decode):
    [path] = write_shard(tmp_path, "events_intraday_20250301", EVENTS, format)
    first, anonymous, last = map(json.loads, decode(path.read_bytes()).splitlines())
    assert path.name == f"events_intraday_20250301.{format}"
    assert first["event_timestamp"] == "1740830400000000"
    assert [param["value"] for param in first["event_params"][2:]] == [{"int_value": "1"}, {"double_value": 1.5}]
    assert (first["is_active_user"], first["user_properties"], last["user_pseudo_id"]) == (True, [], "é")
    assert "user_pseudo_id" not in anonymous


def test_rewrite_does_not_affect_an_open_reader(tmp_path):
    [path] = write_shard(tmp_path, "events_20250301", EVENTS)
    with path.open("rb") as open_file:
        write_shard(tmp_path, "events_20250301", EVENTS.slice(0, 1))
        assert (len(pq.read_table(open_file)), len(pq.read_table(path))) == (3, 1)


def test_intraday_keeps_the_schema_and_nulls_the_daily_only_columns():
    intraday = convert_to_intraday(EVENTS)
    null_columns = {name for name in EVENTS.column_names if not intraday[name].equals(EVENTS[name])}
    assert intraday.schema == EVENTS.schema
    assert null_columns == {"traffic_source", "is_active_user", "session_traffic_source_last_click"}
    assert all(intraday[name].null_count == 3 for name in null_columns)
