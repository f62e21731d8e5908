"""DuckDB and BigQuery, behind one protocol."""
