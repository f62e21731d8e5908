"""Per-DAG permissions on a real Airflow with the FAB auth manager, whose dependencies need their own environment."""

import json
import subprocess
from importlib.metadata import requires, version

import httpx
import pytest

from sandbox.stack import Airflow
from sandbox.stack.environments import create_environment
from tests.support import PROPERTY_ID, ROOT, Database

pytestmark = pytest.mark.slow
FAB_PROVIDER = "apache-airflow-providers-fab==3.12.2"
VIEW_PATHS = ("/", "/steps", "/steps/1", "/behaviour", "/cost", "/health", "/steps?pipeline=shop")


@pytest.fixture(scope="module")
def airflow(scratch_directory, metadata_server, warehouse_url):
    # The project's requirements are listed too, so that a change to them replaces the cached environment.
    requirements = [requirement for requirement in requires("webfunnel") if "extra ==" not in requirement]
    airflow_requirement = f"apache-airflow=={version('apache-airflow')}"
    python = create_environment("fab", airflow_requirement, FAB_PROVIDER, *requirements, f"--editable={ROOT}")
    home = scratch_directory / "fab"
    environment = {
        "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "WEBFUNNEL_CONFIG": str(home / "webfunnel.yaml"),
    }
    airflow = Airflow(home, metadata_server.create_database("fab"), environment, python=python)
    for file_name in ("webfunnel.yaml", "webfunnel.shop.yaml"):
        database = Database(warehouse_url)
        database.migrate()
        database.add_step()
        sources = {"ads": {"customer_ids": ["123-456-7890"]}, "analyses": [{"name": "a", "kind": "segment"}]}
        (home / file_name).write_text(json.dumps({"property_id": PROPERTY_ID, "schema": database.schema, **sources}))

    def run_command(*arguments):
        subprocess.run([python.with_name("airflow"), *arguments], env=airflow.environment, check=True)

    airflow.migrate()
    identity = ["--firstname=A", "--lastname=A", "--email=admin@example.com", "--role=Admin"]
    run_command("users", "create", f"--username={airflow.username}", f"--password={airflow.password}", *identity)
    with airflow:
        # The DAGs stay paused, so a triggered run calls no service.
        for dag_id in ("web_funnel", "web_funnel__shop", "google_ads", "funnel_analyses"):
            airflow.wait_for_dag(dag_id, timeout=600)
        run_command("sync-perm", "--include-dags")
        yield airflow


def create_user_client(airflow, name, *permissions):
    """Create a user whose only role has `permissions`, and return a client with that user's token."""
    actions = [{"action": {"name": action}, "resource": {"name": resource}} for action, resource in permissions]
    login = {"username": name, "password": airflow.password}
    user = {"first_name": name, "last_name": name, "email": f"{name}@example.com", "roles": [{"name": name}]}
    for path, body in [("roles", {"name": name, "actions": actions}), ("users", login | user)]:
        response = airflow.api.post(f"{airflow.url}/auth/fab/v1/{path}", json=body)
        assert response.is_success, response.text
    token = httpx.post(f"{airflow.url}/auth/token", json=login, timeout=60, trust_env=False).json()["access_token"]
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{airflow.url}/webfunnel", headers=headers, timeout=60, trust_env=False)


def list_allowed_views(client):
    statuses = {path: client.get(path).status_code for path in VIEW_PATHS}
    assert set(statuses.values()) <= {200, 403}, statuses
    return [path for path, status in statuses.items() if status == 200]


def trigger_dag(client, dag_id):
    return client.post("/health/reload", data={"dag_id": dag_id}).status_code


def test_a_reader_of_one_dag_sees_only_its_views_and_changes_nothing(airflow):
    with create_user_client(airflow, "reader", ("can_read", "DAG:web_funnel")) as client:
        assert list_allowed_views(client) == ["/", "/steps", "/health"]
        health = client.get("/health").text
        assert "google_ads" not in health
        assert "Errors are shown to users who may read" in health
        assert client.post("/steps/1/active", data={"active": "false"}).status_code == 403
        assert trigger_dag(client, "web_funnel") == 403


def test_an_editor_changes_and_triggers_only_that_dag_of_that_pipeline(airflow):
    permissions = [(action, "DAG:web_funnel") for action in ("can_read", "can_edit")]
    permissions += [("can_read", "DAG:google_ads"), ("can_create", "DAG Runs"), ("can_read", "XComs")]
    with create_user_client(airflow, "editor", *permissions) as client:
        assert list_allowed_views(client) == ["/", "/steps", "/steps/1", "/cost", "/health"]
        assert "No errors in the last 7 days" in client.get("/health").text
        assert client.post("/steps/1/active", data={"active": "true"}).status_code == 303
        assert client.post("/steps/1/active?pipeline=shop", data={"active": "true"}).status_code == 403
        assert [trigger_dag(client, dag_id) for dag_id in ("web_funnel", "web_funnel", "google_ads")] == [303, 303, 403]
    assert [run["triggering_user_name"] for run in airflow.list_runs("web_funnel")] == ["editor"]
    assert airflow.list_runs("google_ads") == []


def test_a_reader_of_another_pipeline_opens_that_one(airflow):
    with create_user_client(airflow, "shop", ("can_read", "DAG:web_funnel__shop")) as client:
        assert list_allowed_views(client) == ["/", "/steps?pipeline=shop"]
        assert "pipeline=shop" in client.get("/").text
