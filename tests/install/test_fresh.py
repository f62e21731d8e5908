"""Install into new environments with no extra, as docs/installing.md says, and run under a real scheduler."""

import json
import re
import shlex
import shutil
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from sandbox.events import make_events
from sandbox.export import write_shard
from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Airflow
from sandbox.stack.environments import create_environment
from sandbox.stack.process import wait_until
from sandbox.stack.programs import get_executable_path
from tests.install.support import run_process
from tests.support import PROPERTY_ID, Database, generate_events, list_dates

pytestmark = pytest.mark.slow
MANAGED_AIRFLOW = "apache-airflow==3.3.2"
MANAGED_PYTHON = "python 3.11.*"
YESTERDAY = datetime.now(UTC).date() - timedelta(days=1)
FIRST_DAY = YESTERDAY - timedelta(days=20)
EVENTS = make_events(generate_events(FIRST_DAY, YESTERDAY + timedelta(days=2)))


@pytest.fixture
def create_virtualenv(tmp_path_factory):
    """A function that installs requirements with pip into a new environment, which is deleted afterwards."""
    directory = tmp_path_factory.mktemp("venv")

    def install_requirements(*requirements):
        run_process(sys.executable, "-m", "venv", directory)
        run_process(directory / "bin/pip", "install", "--no-compile", *requirements)
        return directory / "bin/python"

    yield install_requirements
    shutil.rmtree(directory)


@pytest.fixture
def git_url(source, tmp_path):
    clone = shutil.copytree(source, tmp_path / "repository")
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run_process(*git, *arguments)
    return f"git+{clone.as_uri()}"


@pytest.fixture
def deploy(metadata_server, warehouse_url, inbox):
    @contextmanager
    def run_airflow(python, home, tree, settings_file, **settings):
        db = Database(warehouse_url)
        settings |= {"schema": db.schema, "history_start": str(FIRST_DAY), "notify": {"to": ["data@example.com"]}}
        edited = settings_file.read_text().replace("property_id: 123456789", f"property_id: {PROPERTY_ID}")
        settings_file.write_text(edited + "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()))
        with FakeGA4Server() as ga:
            ga.add_property(PROPERTY_ID, EVENTS)
            environment = {
                "AIRFLOW_CONN_SMTP_DEFAULT": inbox.airflow_connection,
                "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
                "GA4_EMULATOR_HOST": ga.host,
                "PYTHONPATH": "",
            }
            database = metadata_server.create_database(db.schema)
            with Airflow(home, database, environment, tree / "dags", tree / "plugins", python=python) as airflow:
                yield airflow, db

    return run_airflow


def wait_for_first_run(airflow, dag_id):
    airflow.wait_for_dag(dag_id)
    airflow.unpause_dag(dag_id)
    assert wait_until(lambda: airflow.list_runs(dag_id), 120)
    state = airflow.wait_for_run(dag_id, airflow.list_runs(dag_id)[0]["dag_run_id"])
    airflow.api.patch(f"/dags/{dag_id}", json={"is_paused": True}).raise_for_status()
    return state


def assert_funnel_dag_and_web_ui_work(airflow, db, inbox):
    """The empty warehouse is migrated by the installed copy, and the step is added through its web UI."""
    assert wait_for_first_run(airflow, "web_funnel") == "success"
    inbox.clear()
    cookies = {"_token": airflow.api.headers["Authorization"].removeprefix("Bearer ")}
    options = {"cookies": cookies, "headers": {"Origin": airflow.url}, "timeout": 120, "trust_env": False}
    with httpx.Client(base_url=f"{airflow.url}/webfunnel", **options) as client:
        form = {"name": "Bought", "funnel": "main", "ga_filter": "eventName==purchase", "active": "true"}
        response = client.post("/steps/new", data=form)
        assert response.status_code == 303, response.text
        airflow.unpause_dag("web_funnel")
        assert airflow.wait_for_run("web_funnel", airflow.trigger_run("web_funnel")) == "success"
        [(step,)] = db.execute_sql("select funnel_step_id from funnel_steps")
        assert db.read_daily_visitors(step).items() >= dict.fromkeys(list_dates(FIRST_DAY, YESTERDAY), 3).items()
        [mail] = inbox.list_messages()
        assert mail.subject.startswith("web_funnel succeeded: 1 step loaded")

        funnel = client.get("/").raise_for_status().text
        assert "Bought" in funnel
        assets = set(re.findall(r'/webfunnel(/static/[^"]+)', funnel))
        assert any("plotly" in path for path in assets)
        for path in ("/steps", "/health", "/behaviour", *assets):
            assert client.get(path).raise_for_status().content


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_an_install_runs_the_funnel_dag_and_names_a_command_that_adds_an_extra(
    request, origin, create_virtualenv, deploy, inbox, tmp_path
):
    python, home = create_virtualenv(str(request.getfixturevalue(origin))), tmp_path / "airflow"
    webfunnel = python.with_name("webfunnel")
    assert "init" in run_process(webfunnel, "--help", cwd=tmp_path)
    run_process(webfunnel, "init", home, cwd=tmp_path)
    (export := home / "include/export").mkdir()
    write_shard(export, f"events_{FIRST_DAY:%Y%m%d}", make_events(generate_events(FIRST_DAY, FIRST_DAY)))
    settings = {"export": {"source": "./export", "store": "./store"}}
    with deploy(python, home, home, home / "include/webfunnel.yaml", **settings) as (airflow, db):
        assert_funnel_dag_and_web_ui_work(airflow, db, inbox)
        inbox.clear()
        assert wait_for_first_run(airflow, "ga4_export") == "failed"
        check_output = run_process(webfunnel, "check", exit_code=1, cwd=tmp_path, env=airflow.environment)

    funnel = [webfunnel, "funnel", "purchase", "purchase", "--events", export, "--format", "csv"]
    [arguments] = re.findall(r"pip install (.*)", run_process(*funnel, exit_code=1, cwd=tmp_path))
    [failed_line] = [line for line in check_output.splitlines() if line.startswith("FAIL")]
    assert arguments in failed_line
    assert arguments in inbox.list_messages()[0].text
    run_process(python.with_name("pip"), "install", *shlex.split(arguments), cwd=tmp_path)
    assert "1,purchase,3" in run_process(*funnel, cwd=tmp_path)


def test_dags_and_plugins_alone_run_on_the_airflow_of_the_managed_services(
    wheel, create_virtualenv, deploy, inbox, tmp_path
):
    tree, bucket = tmp_path / "tree", tmp_path / "bucket"
    run_process(create_virtualenv(str(wheel)).with_name("webfunnel"), "init", tree, "--managed", cwd=tmp_path)
    requirements = [line for line in (tree / "requirements.txt").read_text().splitlines() if line[:1].isalpha()]
    python = create_environment(
        "managed", MANAGED_AIRFLOW, *requirements, base=get_executable_path("python", (MANAGED_PYTHON,))
    )
    assert "No module named 'webfunnel'" in run_process(python, "-c", "import webfunnel", exit_code=1, cwd=tmp_path)
    for directory in ("dags", "plugins"):
        shutil.copytree(tree / directory, bucket / directory)
    shutil.rmtree(tree)

    settings = {"export": {"source": "./export", "store": "./store"}}
    with deploy(python, tmp_path / "home", bucket, bucket / "plugins/webfunnel.yaml", **settings) as (airflow, db):
        assert airflow.api.get("/version").json()["version"].startswith("3.3.")
        assert_funnel_dag_and_web_ui_work(airflow, db, inbox)
        assert airflow.api.get("/plugins/importErrors").json()["import_errors"] == []
        inbox.clear()
        assert wait_for_first_run(airflow, "ga4_export") == "failed"
        assert "Uncomment the lines under `analyses` in requirements.txt" in inbox.list_messages()[0].text
