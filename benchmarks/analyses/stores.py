"""The event stores and the shards that the analyses read. They are cached between runs."""

from collections.abc import Callable
from contextlib import closing
from itertools import product
from pathlib import Path

import duckdb

from benchmarks.export.flatten import flatten_shards
from sandbox.stack.directories import get_cache_directory
from webfunnel.dates import DateRange
from webfunnel.engines.duckdb_engine import DuckDBEngine
from webfunnel.engines.engine import EVENTS
from webfunnel.engines.store_format import STORE_FORMAT

COLUMNS = """date, event_timestamp, event_name, batch_page_id, batch_ordering_id, batch_event_index,
    device_category, country, provisional, session_source_guessed"""


def build_store(source: Path) -> Path:
    """Return the event store of the shards in `source`."""
    return _get_or_create_store(f"store{STORE_FORMAT}-{source.name}", lambda store: flatten_shards(source, store))


def build_store_with_bot(store: Path, bot_event_count: int) -> Path:
    """Return a copy of `store` in which `bot_event_count` events, evenly spread over the dates, belong to one user."""
    events_per_day = bot_event_count // len(list((store / EVENTS).iterdir()))
    user = f"if(row_number() over () % 2 = 0 and row_number() over () <= {2 * events_per_day}, 'bot', user_pseudo_id)"
    return _derive_store(store, f"bot{bot_event_count}", f"select {COLUMNS}, {user} as user_pseudo_id from {{}}")


def build_store_with_more_users(store: Path, factor: int) -> Path:
    """Return a store with `factor` copies of each user in `store`."""
    query = f"select {COLUMNS}, user_pseudo_id || range as user_pseudo_id from {{}}, range({factor})"
    return _derive_store(store, f"x{factor}", query)


def build_shards_with_more_users(source: Path, factor: int) -> Path:
    """Return a directory with `factor` copies of each user in the Parquet shards of `source`."""

    def write_shards(directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            for shard, index in product(source.glob("*.parquet"), range(factor)):
                rows = db.read_parquet(str(shard)).select(f"* replace (user_pseudo_id || '-{index}' as user_pseudo_id)")
                rows.write_parquet(str(directory / f"{shard.stem}_{index:012}.parquet"))

    return _get_or_create_store(f"shards-{source.name}-x{factor}", write_shards)


def _derive_store(store: Path, suffix: str, query_template: str) -> Path:
    def write_store(new_store: Path) -> None:
        with closing(DuckDBEngine(store, store)) as reader, closing(DuckDBEngine(store, new_store)) as writer:
            for day in reader.list_stored_dates():
                writer.replace_partition(
                    EVENTS, day, query_template.format(reader.build_events_sql(DateRange(day, day)))
                )

    return _get_or_create_store(f"{store.name}-{suffix}", write_store)


def _get_or_create_store(name: str, write_store: Callable[[Path], None]) -> Path:
    if not (store := get_cache_directory() / name).exists():
        write_store(temporary_store := store.with_name(f"{name}.tmp"))
        temporary_store.rename(store)
    return store
