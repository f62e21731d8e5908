"""Translates Redshift's COPY from S3 to an INSERT that Postgres can run."""

import csv
import gzip
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from botocore.exceptions import ClientError
from psycopg import sql

from sandbox.redshift.limits import MAX_VARCHAR_BYTES

IDENTIFIER_PATTERN = r'"(?:[^"]|"")+"'
COPY_PATTERN = re.compile(
    rf"copy (?P<table>{IDENTIFIER_PATTERN}) \((?P<columns>{IDENTIFIER_PATTERN}(?:, {IDENTIFIER_PATTERN})*)\) "
    r"from '(?P<manifest>s3://[^']+)'\s+"
    r"iam_role (?P<role>default|'arn:[^']+')\s+(?:region '[\w-]+'\s+)?manifest csv gzip null as '(?P<null>[^']+)'"
    r"(?: timeformat 'auto'| compupdate off| statupdate off)*;?\s*$"
)
LOAD_ERROR_MESSAGE = "Load into table failed. Check 'sys_load_error_detail' system table for details."


class StatementError(Exception):
    """An error returned to the client. Its arguments are the message and an optional detail."""


def translate_copy(statement: str, s3: Any, roles: set[str]) -> str:
    """Read the S3 files of the COPY `statement` and return an INSERT of their rows."""
    if not (match := COPY_PATTERN.search(statement)):
        raise StatementError("The fake server does not support this COPY syntax.")
    if (role := match["role"].strip("'")) not in roles:
        raise StatementError(f"User is not authorized to assume IAM Role {role}.")
    columns = [name[1:-1].replace('""', '"') for name in re.findall(IDENTIFIER_PATTERN, match["columns"])]
    rows = []
    for cells in _read_records(s3, match["manifest"]):
        if len(cells) != len(columns) or any(len(cell.encode()) > MAX_VARCHAR_BYTES for cell in cells):
            raise StatementError(LOAD_ERROR_MESSAGE)
        # Unlike in Postgres, an empty field is an empty string, and a quoted null marker is still NULL.
        rows.append({name: None if cell == match["null"] else cell for name, cell in zip(columns, cells, strict=True)})
    values = sql.Literal(json.dumps(rows)).as_string()
    return f"insert into {match['table']} select * from json_populate_recordset(null::{match['table']}, {values})"


def _read_records(s3: Any, manifest_url: str) -> Iterator[list[str]]:
    if not (entries := json.loads(_read_object(s3, manifest_url))["entries"]):
        raise StatementError("The manifest lists no files.")
    for entry in entries:
        try:
            body = _read_object(s3, entry["url"])
        except StatementError:
            if entry.get("mandatory"):
                raise
            continue  # Redshift also skips a missing optional file without an error
        yield from csv.reader(io.StringIO(gzip.decompress(body).decode(), newline=""), strict=True)


def _read_object(s3: Any, url: str) -> bytes:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    try:
        return bytes(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
    except ClientError:
        raise StatementError("S3ServiceException: The specified key does not exist.", url) from None
