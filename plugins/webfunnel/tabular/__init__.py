"""Rows in and out: CSV, JSON and Parquet files, and protobuf responses."""
