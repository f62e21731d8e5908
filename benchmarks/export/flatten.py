"""The measured process. Usage: flatten SOURCE STORE, or flatten SOURCE STORE --copy for DuckDB's plain copy."""

import sys
from contextlib import closing
from pathlib import Path

from webfunnel.engines.duckdb_engine import DuckDBEngine
from webfunnel.engines.engine import SESSIONS
from webfunnel.export.flatten import flatten_shard, profile_daily_shard
from webfunnel.export.sessions_load import write_sessions

# Columns that only deduplication reads, such as `user_ltv`, are excluded: they would make the copy slower.
COLUMNS_READ = """
    event_date|event_timestamp|event_name|event_params|user_id|user_pseudo_id|user_properties|device|geo|traffic_source|
    stream_id|platform|ecommerce|batch_.*|collected_traffic_source|session_traffic_source_last_click|items|app_info
"""


def flatten_shards(source: Path, store: Path) -> None:
    """Flatten every shard in `source` into the event store, and then write each date's sessions."""
    with closing(DuckDBEngine(source, store)) as engine:
        for shard in engine.list_shards(lambda name: True):
            relation = engine.read_shard(shard)
            flatten_shard(engine, relation, shard.name, profile_daily_shard(engine, relation, shard))
        for day in engine.list_stored_dates():
            write_sessions(engine, SESSIONS, day)


def copy_shards(source: Path, store: Path) -> None:
    """Copy `COLUMNS_READ` of every shard in `source` to a Parquet file in `store`."""
    with closing(DuckDBEngine(source, store)) as engine:
        for shard in engine.list_shards(lambda name: True):
            columns = f"columns('^({''.join(COLUMNS_READ.split())})$')"
            engine.fetch_rows(
                f"copy (select {columns} from {engine.read_shard(shard).sql}) to '{store}/{shard.name}.parquet'"
            )


if __name__ == "__main__":
    (copy_shards if "--copy" in sys.argv else flatten_shards)(Path(sys.argv[1]), Path(sys.argv[2]))
