"""Singer's tap-ga4, installed on first use. It only extracts: no warehouse is involved."""

import json
import re

from benchmarks.load_environment import LoadEnvironment, LoadUsage
from benchmarks.reports.rows import DIMENSIONS, METRICS
from sandbox.stack import StackError
from sandbox.stack.environments import create_environment

RECORD_COUNT_PATTERN = re.compile(r'"metric": "record_count", "value": (\d+)')


def measure_extraction(environment: LoadEnvironment) -> LoadUsage:
    """Return the tap's usage for the whole report. Raises `StackError` if its record count is wrong."""
    config_file, catalog_file = environment.directory / "tap.json", environment.directory / "tap_catalog.json"
    config = dict.fromkeys(("oauth_client_id", "oauth_client_secret", "refresh_token"), "unused") | {
        "account_id": "1",
        "property_id": "1",
        "start_date": f"{environment.first_date}T00:00:00Z",
        "report_definitions": [{"name": "big", "id": "big"}],
    }
    config_file.write_text(json.dumps(config))
    python = create_environment("tap-ga4", "tap-ga4==0.4.0")
    command = [str(python), "-m", "benchmarks.reports.tap_main", "--config", str(config_file)]
    # Discovery is not measured, so it also compiles the bytecode for the measured run.
    catalog_file.write_text(_select_report_fields(environment.run_command([*command, "--discover"])))
    usage = environment.measure_command([*command, "--catalog", str(catalog_file)])
    record_count = sum(map(int, RECORD_COUNT_PATTERN.findall(environment.read_command_log())))
    if record_count != environment.row_count:
        raise StackError(f"tap-ga4 wrote {record_count} records, expected {environment.row_count}")
    return usage


def _select_report_fields(catalog_json: str) -> str:
    [stream] = [stream for stream in json.loads(catalog_json)["streams"] if stream["tap_stream_id"] == "big"]
    field_names = {re.sub("([A-Z])", r"_\1", name).lower() for name in (*DIMENSIONS, *METRICS)}
    for entry in stream["metadata"]:
        entry["metadata"]["selected"] = not entry["breadcrumb"] or entry["breadcrumb"][-1] in field_names
    return json.dumps({"streams": [stream]})
