"""A fake BigQuery server: an emulator that runs SQL, and Google's analyzer, which validates it.

The emulator is local-bigquery, which translates to DuckDB. This package adds writes to a daily partition
(`events$20250301`), updates of `modified` by query and load jobs, limits on bytes billed, and failure injection.

It differs from BigQuery in these ways:

- It runs SQL that BigQuery rejects: `::`, `ILIKE`, `FILTER (WHERE ...)`, an alias used in its own select list,
  arrays compared with `=`, windows partitioned by a float. Pass every query through `Analyzer` too.
- Fields of an `UNNEST` need its alias: `p.key`, not `key`.
- `SAFE_CAST('1.5' AS INT64)` is 2, not NULL. A whole FLOAT64 column cast to a string is `2.0`, not `2`.
- `FARM_FINGERPRINT` is correct but computed in Python, so it is very slow on real shards.
- Bytes processed are 0, also in a dry run, and `num_bytes` is arbitrary. `set_bytes_per_query` sets the
  size that is compared with `maximumBytesBilled`.
- DML does not update `modified`. Only query and load jobs can name a partition, and only by the day of a column.
- There is no Storage Read API (pass `create_bqstorage_client=False`), no geography and no permissions.

The analyzer accepts queries, not DML or DDL. It lacks the functions that BigQuery adds to ZetaSQL, such as
`CONTAINS_SUBSTR`, except `MIN_BY` and `MAX_BY`. It does not check the planner's limits, such as correlated
subqueries that cannot be rewritten as joins.
"""

from sandbox.bigquery.analyzer import AnalysisError, Analyzer
from sandbox.bigquery.proxy import Call
from sandbox.bigquery.server import FakeBigQueryServer

__all__ = ["AnalysisError", "Analyzer", "Call", "FakeBigQueryServer"]
