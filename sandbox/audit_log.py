"""BigQuery's audit log entries about a table, as a Cloud Logging sink publishes them: one LogEntry in JSON.

No entry of a real GA4 load was available, so these follow Google's schemas and recorded entries of other jobs.
Tables are named `project.dataset.table`; a real entry may give the project's number instead.
"""

import json
import secrets
from datetime import UTC, datetime
from typing import Any, Literal

# "old" is AuditData. The others are BigQueryAuditMetadata, which has separate entries for the table and the job.
Format = Literal["old", "new", "new_job"]
Json = dict[str, Any]

EXPORT_SERVICE_ACCOUNT = "firebase-measurement@system.gserviceaccount.com"
INSERT_JOB = "google.cloud.bigquery.v2.JobService.InsertJob"
DELETE_TABLE = "google.cloud.bigquery.v2.TableService.DeleteTable"
LOAD_ERROR = {"code": 3, "message": "Error while reading data."}


def build_load_entry(table_id: str, format: Format = "new", *, rewritten: bool = False) -> bytes:
    """Return the entry of a successful load. Only the "new" format distinguishes a rewrite from a first load."""
    if format != "new":
        return _build_load_job_entry(table_id, format, error={})
    if rewritten:
        return _build_new_entry(
            table_id, INSERT_JOB, tableDataChange={"insertedRowsCount": "9", "truncated": True, "reason": "JOB"}
        )
    return _build_new_entry(
        table_id, INSERT_JOB, tableCreation={"table": {"tableName": _build_table_path(table_id)}, "reason": "JOB"}
    )


def build_failed_load_entry(table_id: str, format: Format = "new") -> bytes:
    """Return the entry of a failed load. No table changed, so both new formats return the job's entry."""
    return _build_load_job_entry(table_id, format, LOAD_ERROR)


def build_deletion_entry(table_id: str, format: Format = "new") -> bytes:
    """Return the entry of a table deletion."""
    if format == "old":
        return _build_old_entry(table_id, "tableservice.delete", _build_table_path(table_id), log="activity")
    return _build_new_entry(table_id, DELETE_TABLE, tableDeletion={"reason": "TABLE_DELETE_REQUEST"})


def build_read_entry(table_id: str, format: Format = "new") -> bytes:
    """Return the entry of a query that read the table."""
    if format != "old":
        return _build_new_entry(table_id, INSERT_JOB, tableDataRead={"fields": ["event_name"], "reason": "JOB"})
    job = {
        "jobConfiguration": {"query": {"query": f"SELECT event_name FROM `{table_id}`", "statementType": "SELECT"}},
        "jobStatistics": {"referencedTables": [_parse_table_id(table_id)]},
    }
    return _build_old_job_entry(table_id, "query_job_completed", job, error={})


def _build_load_job_entry(table_id: str, format: Format, error: Json) -> bytes:
    load = {"createDisposition": "CREATE_IF_NEEDED", "writeDisposition": "WRITE_TRUNCATE"}
    if format == "old":
        job = {"jobConfiguration": {"load": load | {"destinationTable": _parse_table_id(table_id)}}}
        return _build_old_job_entry(table_id, "load_job_completed", job, error)
    job_path = _build_job_path(table_id)
    change = {
        "jobName": job_path,
        "jobConfig": {"type": "IMPORT", "loadConfig": load | {"destinationTable": _build_table_path(table_id)}},
        "jobStatus": {"jobState": "DONE"} | ({"errorResult": error, "errors": [error]} if error else {}),
    }
    metadata = _build_metadata(jobChange={"after": "DONE", "job": change})
    payload = {"methodName": INSERT_JOB, "resourceName": job_path, "metadata": metadata, "status": error}
    return _encode_entry(table_id, "data_access", "bigquery_project", {"location": "US"}, payload)


def _build_old_job_entry(table_id: str, event_name: str, job: Json, error: Json) -> bytes:
    job_path = _build_job_path(table_id)
    name = {"projectId": _parse_table_id(table_id)["projectId"], "jobId": job_path.rpartition("/")[2], "location": "US"}
    event = {"eventName": event_name, "job": job | {"jobName": name, "jobStatus": {"state": "DONE", "error": error}}}
    data = {"@type": "type.googleapis.com/google.cloud.bigquery.logging.v1.AuditData", "jobCompletedEvent": event}
    return _build_old_entry(table_id, "jobservice.jobcompleted", job_path, serviceData=data, status=error)


def _build_old_entry(table_id: str, method: str, resource: str, log: str = "data_access", **payload: Json) -> bytes:
    return _encode_entry(
        table_id, log, "bigquery_resource", {}, {"methodName": method, "resourceName": resource, **payload}
    )


def _build_new_entry(table_id: str, method: str, **event: Json) -> bytes:
    log = "activity" if event.keys() & {"tableCreation", "tableDeletion"} else "data_access"
    payload = {"methodName": method, "resourceName": _build_table_path(table_id), "metadata": _build_metadata(**event)}
    return _encode_entry(
        table_id, log, "bigquery_dataset", {"dataset_id": _parse_table_id(table_id)["datasetId"]}, payload
    )


def _build_metadata(**event: Json) -> Json:
    return {"@type": "type.googleapis.com/google.cloud.audit.BigQueryAuditMetadata", **event}


def _encode_entry(table_id: str, log: str, resource_type: str, labels: Json, payload: Json) -> bytes:
    project, timestamp = _parse_table_id(table_id)["projectId"], f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    entry = {
        "insertId": secrets.token_hex(6),
        "logName": f"projects/{project}/logs/cloudaudit.googleapis.com%2F{log}",
        "protoPayload": {
            "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
            "serviceName": "bigquery.googleapis.com",
            "authenticationInfo": {"principalEmail": EXPORT_SERVICE_ACCOUNT},
            "status": {},
            **payload,
        },
        "resource": {"type": resource_type, "labels": {"project_id": project, **labels}},
        "severity": "ERROR" if payload.get("status") else "NOTICE" if log == "activity" else "INFO",
        "timestamp": timestamp,
        "receiveTimestamp": timestamp,
    }
    return json.dumps(entry).encode()


def _parse_table_id(table_id: str) -> dict[str, str]:
    return dict(zip(("projectId", "datasetId", "tableId"), table_id.rsplit(".", 2), strict=True))


def _build_table_path(table_id: str) -> str:
    return "projects/{projectId}/datasets/{datasetId}/tables/{tableId}".format_map(_parse_table_id(table_id))


def _build_job_path(table_id: str) -> str:
    return f"projects/{_parse_table_id(table_id)['projectId']}/jobs/{secrets.token_hex(12)}"
