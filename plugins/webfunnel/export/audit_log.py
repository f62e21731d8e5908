"""Parse BigQuery's audit log entries, to detect that one of the export's events tables was written."""

import json
import re
from functools import reduce
from typing import Any

from webfunnel.engines.shards import EVENT_KINDS, TableName

_TABLE_PATH_PATTERN = re.compile(r"projects/[^/]+/datasets/([^/]+)/tables/([^/]+)")
_TABLE_EVENTS = ("tableCreation", "tableChange", "tableDataChange")


def parse_created_table(message: bytes, dataset: str) -> TableName | None:
    """Return the events table of `dataset` that the entry reports as written, or None for any other message.

    The project is not compared, because the log may name it by its number.
    """
    try:
        payload = _get_nested_value(json.loads(message), "protoPayload")
    except (ValueError, RecursionError):
        return None
    dataset_id, table_id = _parse_audit_data(payload) or _parse_audit_metadata(payload) or (None, "")
    name = TableName.parse(str(table_id))
    return name if name and name.kind in EVENT_KINDS and dataset_id == dataset else None


def _parse_audit_data(payload: Any) -> tuple[Any, Any] | None:
    """Return the written dataset and table of an entry in the legacy `AuditData` format."""
    job = _get_nested_value(payload, "serviceData.jobCompletedEvent.job")
    # A successful job has an empty `error`.
    if _get_nested_value(job, "jobStatus.state") != "DONE" or _get_nested_value(job, "jobStatus.error"):
        return None
    table = _get_nested_value(job, "jobConfiguration.load.destinationTable")
    return _get_nested_value(table, "datasetId"), _get_nested_value(table, "tableId")


def _parse_audit_metadata(payload: Any) -> tuple[Any, Any] | None:
    """Return the written dataset and table of an entry in the `BigQueryAuditMetadata` format."""
    change = _get_nested_value(payload, "metadata.jobChange")
    if _get_nested_value(change, "after") == "DONE" and not _get_nested_value(change, "job.jobStatus.errorResult"):
        table_path = _get_nested_value(change, "job.jobConfig.loadConfig.destinationTable")
    elif any(_get_nested_value(payload, f"metadata.{event}") is not None for event in _TABLE_EVENTS):
        table_path = _get_nested_value(payload, "resourceName")
    else:
        return None
    match = _TABLE_PATH_PATTERN.fullmatch(str(table_path))
    return (match[1], match[2]) if match else None


def _get_nested_value(document: Any, path: str) -> Any:
    return reduce(lambda node, key: node.get(key) if isinstance(node, dict) else None, path.split("."), document)
