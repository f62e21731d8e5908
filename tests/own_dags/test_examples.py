"""The example DAGs run in Airflow, and the manual quotes them."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from sandbox.ads import Account
from tests.ads.support import CUSTOMER_ID, generate_spend
from tests.support import PROPERTY_ID, ROOT, Database, generate_events

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
PARSE_EXAMPLES = """
import runpy, sys
for path in sys.argv[1:]:
    runpy.run_path(path)
assert not [name for name in sys.modules if name.startswith(("google.analytics", "google.ads", "pyarrow"))]
"""


def test_the_manual_quotes_the_examples():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-dags.md").read_text(), re.DOTALL)
    assert len(blocks) == len(EXAMPLES)
    for block, path in zip(blocks, EXAMPLES, strict=True):
        assert " ".join(block.split()) in " ".join(path.read_text().split())


@pytest.mark.slow
def test_the_examples_run_without_a_settings_file(funnel, ads_server, warehouse_server, tmp_path):
    funnel.clock.now = datetime.now(UTC)
    today = funnel.clock.now.date()
    funnel.set_events(generate_events(today - timedelta(days=20), today))
    ads_server.add_account(Account(CUSTOMER_ID, generate_spend(today - timedelta(days=20), today)))
    url = warehouse_server.create_database("examples")
    environment = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "examples"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_WAREHOUSE": url,
        "AIRFLOW_VAR_GA4_PROPERTY_ID": str(PROPERTY_ID),
        "AIRFLOW_VAR_ADS_CUSTOMER_ID": CUSTOMER_ID,
    }

    def run_python(*arguments):
        process = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run_python("-c", PARSE_EXAMPLES, *EXAMPLES)
    run_python("-m", "airflow", "db", "migrate")
    output = "".join(run_python("-m", "airflow", "dags", "test", path.stem) for path in EXAMPLES)

    assert "{'property_id': 123, 'event_name': 'page_view', 'event_count': 70}" in output
    assert "webfunnel.report_purchases: 20 rows changed" in output
    counts = "select (select sum(total_users) from webfunnel.report_purchases), count(*) from webfunnel.ads_spend"
    assert Database(url).execute_sql(counts) == [(3 * 20, 2 * 8)]
