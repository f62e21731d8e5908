"""The destinations under `publish` in the settings, which dlt loads."""

import os

# dlt reports usage to its vendor unless this is set before its first pipeline is created.
os.environ.setdefault("RUNTIME__DLTHUB_TELEMETRY", "false")
# In a task, dlt would look up each of its options in Airflow's Variables, with one API request each.
os.environ.setdefault("PROVIDERS__ENABLE_AIRFLOW_SECRETS", "false")
