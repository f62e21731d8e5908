"""Staging of rows in S3 for Redshift's COPY. One file at a time is buffered in memory; none is written to disk."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as BotoConnectionError

from webfunnel.problems import Problem, RetryableError
from webfunnel.settings.redshift import RedshiftSettings
from webfunnel.warehouse.db import Warehouse

# Uncompressed size. Rows are split into separate objects, because COPY reads those in parallel, and because the
# parts of a killed multipart upload would not be listed for deletion.
FILE_SIZE_BYTES = 16_000_000


@dataclass(frozen=True)
class StagedRows:
    """Uploaded CSV files, which the manifest at `manifest_url` lists."""

    manifest_url: str
    row_count: int
    null_marker: str


@dataclass(frozen=True)
class StagingArea:
    """An S3 prefix that only one run writes to."""

    s3: Any
    bucket: str
    prefix: str
    null_marker: str
    """The text that represents null in the files. It is random, because a fixed marker could equal a real value."""

    def upload_rows(self, csv_records: Iterable[bytes]) -> StagedRows | None:
        """Upload `csv_records` as gzipped files with a manifest, and return its URL and the row count.

        Returns None if there are no records, because COPY rejects an empty manifest.
        """
        batch_id, urls, row_count = uuid4().hex[:8], [], 0
        for index, (content, file_row_count) in enumerate(_split_into_files(csv_records)):
            urls.append(self._put_object(f"{batch_id}/{index:05}.csv.gz", gzip.compress(content, compresslevel=1)))
            row_count += file_row_count
        if not urls:
            return None
        manifest = {"entries": [{"url": url, "mandatory": True} for url in urls]}
        manifest_url = self._put_object(f"{batch_id}/manifest.json", json.dumps(manifest).encode())
        return StagedRows(manifest_url, row_count, self.null_marker)

    def _put_object(self, relative_key: str, body: bytes) -> str:
        key = self.prefix + relative_key
        with _translate_errors(self.bucket):
            self.s3.put_object(Bucket=self.bucket, Key=key, Body=body)
        return f"s3://{self.bucket}/{key}"


@contextmanager
def open_staging_area(db: Warehouse, s3: Any, settings: RedshiftSettings) -> Iterator[StagingArea]:
    """Yield a new staging area. On exit, delete its objects and those of every other recorded prefix in the bucket.

    The caller must hold the publish lock, which guarantees that the other prefixes belong to runs that have ended.
    """
    bucket, prefix = settings.bucket, f"{settings.prefix.rstrip('/')}/{uuid4().hex}/"
    db.execute_file("redshift/save_staging_prefix", bucket=bucket, prefix=prefix)
    try:
        yield StagingArea(s3, bucket, prefix, null_marker=f"null{uuid4().hex[:12]}")
    finally:
        _delete_objects(s3, bucket, prefix)  # before any query, because the Postgres session may have failed
        for row in db.execute_file("redshift/list_staging_prefixes", bucket=bucket):
            if row.prefix != prefix:
                _delete_objects(s3, bucket, row.prefix)
            db.execute_file("redshift/delete_staging_prefix", bucket=bucket, prefix=row.prefix)


def _split_into_files(csv_records: Iterable[bytes]) -> Iterator[tuple[bytearray, int]]:
    """Yield the content and the row count of each file. A file ends at the record that reaches `FILE_SIZE_BYTES`."""
    content, row_count = bytearray(), 0
    for record in csv_records:
        content += record
        row_count += 1
        if len(content) >= FILE_SIZE_BYTES:
            yield content, row_count
            content, row_count = bytearray(), 0
    if row_count:
        yield content, row_count


def _delete_objects(s3: Any, bucket: str, prefix: str) -> None:
    with _translate_errors(bucket):
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            for s3_object in page.get("Contents", ()):
                s3.delete_object(Bucket=bucket, Key=s3_object["Key"])


@contextmanager
def _translate_errors(bucket: str) -> Iterator[None]:
    try:
        yield
    except (BotoConnectionError, HTTPClientError) as error:
        raise RetryableError(f"S3 cannot be reached: {error}.", "Check the worker's network access to S3.") from None
    except (ClientError, BotoCoreError) as error:
        status_code = error.response["ResponseMetadata"]["HTTPStatusCode"] if isinstance(error, ClientError) else 0
        raise (RetryableError if status_code >= 500 else Problem)(
            f"A request to the S3 bucket {bucket} failed: {str(error).rstrip('.')}.",
            "Check redshift.bucket, and that the AWS connection has s3:PutObject, s3:ListBucket and s3:DeleteObject.",
        ) from None
