"""The demo profile's own commands, environments and health checks, run as plain processes on 127.0.0.1.

They run on what the Dockerfile installs. Postgres, Redis and the inbox are the sandbox's builds, not the images.
"""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psycopg
import pytest

from sandbox.stack import Redis
from sandbox.stack.airflow_client import AirflowClient
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process, wait_until
from tests.deploy.compose import DEMO_ENV_FILE, create_env_file, read_compose_config, read_env
from tests.support import ROOT

pytestmark = pytest.mark.slow

DAG_IDS = ("web_funnel", "ga4_reports", "google_ads", "ga4_export", "funnel_analyses")
TIMEOUT_SECONDS = 900


class Deployment(AirflowClient):
    def __init__(self, services, home, bin_directory, replacements):
        self.services, self.home, self.replacements = services, home, replacements
        self.started_at, self.running = datetime.now(UTC), []
        self.base_environment = {
            "AIRFLOW_HOME": str(home),
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(home),
            "NO_GCE_CHECK": "true",
            "PATH": f"{bin_directory}:/usr/bin:/bin",
        }

    def localize_text(self, text):
        for pattern, replacement in self.replacements.items():
            text = re.sub(pattern, replacement, text)
        return text.replace("$$", "$")

    def create_process(self, name):
        command = [self.localize_text(argument) for argument in self.services[name]["command"]]
        if command[0] not in ("bash", "python"):  # as the image's entry point does
            command.insert(0, "airflow")
        if name == "api-server":
            command += ["--host", HOST, "--port", self.localize_text("8080")]
        return Process(name, self.home, command, self.build_environment(name), grace_seconds=1)

    def build_environment(self, name):
        return self.base_environment | {
            key: self.localize_text(value) for key, value in self.services[name]["environment"].items()
        }

    def is_healthy(self, name):
        kind, *arguments = map(self.localize_text, self.services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *arguments] if kind == "CMD-SHELL" else arguments
        result = subprocess.run(command, cwd=self.home, env=self.build_environment(name), capture_output=True)
        return result.returncode == 0

    def start_services(self, stack, *names):
        for name in names:
            assert not self.is_healthy(name), name
        for name in names:
            self.running.append(process := self.create_process(name))
            stack.callback(process.stop)
            process.start()
        for process in self.running[-len(names) :]:
            process.wait_until(lambda name=process.name: self.is_healthy(name), TIMEOUT_SECONDS)

    def check_running(self):
        for process in self.running:
            process.check_running()


def install_image_contents(directory):
    """Run the Dockerfile's steps, and return the bin directory. Airflow's home is `directory / "home"`."""
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    context = directory / "context"
    for pattern in re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text()):
        for path in ROOT.glob(pattern):
            (copy := context / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, directory / "env"], check=True)
    pip = f"{uv} pip install --quiet --python {directory}/env/bin/python"
    for command in re.findall(r"(?m)^RUN (.*pip install.*)", dockerfile.replace("\\\n", "")):
        local_command = command.replace("/tmp/", f"{directory}/").replace("pip install --no-cache-dir", pip)
        subprocess.run(local_command, shell=True, cwd=context, check=True)
    for source, target in re.findall(r"(?m)^COPY \S+ (\w\S*) (\S+)", dockerfile):
        if (context / source).is_dir():
            shutil.copytree(context / source, directory / "home" / target)
        else:
            (directory / "home" / target).mkdir(parents=True)
            shutil.copy(context / source, directory / "home" / target)
    (directory / "home" / "data").mkdir()
    return directory / "env" / "bin"


def test_the_demo_profile_comes_up_healthy_and_runs_every_dag(
    scratch_directory, metadata_server, warehouse_server, inbox
):
    (directory := scratch_directory / "compose").mkdir()
    create_env_file(directory / ".env")
    services = read_compose_config(directory / ".env", DEMO_ENV_FILE)["services"]
    bin_directory, port = install_image_contents(directory), find_free_port()
    warehouse_url = warehouse_server.create_database("compose_warehouse")
    with ExitStack() as stack:
        replacements = {
            r"\b8080\b": str(port),
            r"\b50051\b": str(find_free_port()),
            r"\b50052\b": str(find_free_port()),
            r"^sandbox(?=:)|(?<=//)(api-server|localhost)|^0\.0\.0\.0$": HOST,
            r'"inbox", "port": 1025': f'"{HOST}", "port": {inbox.smtp_port}',
            r"://.*@metadata:.*": metadata_server.create_database("compose").removeprefix("postgresql"),
            r".*@warehouse:.*": warehouse_url,
            r".*@redis:.*": stack.enter_context(Redis(directory / "redis")).url,
            "^/opt/airflow": str(directory / "home"),
        }
        airflow = Deployment(services, directory / "home", bin_directory, replacements)
        airflow.create_process("init").run()
        airflow.create_process("init").run()  # as at every `up`
        airflow.start_services(stack, "sandbox")
        airflow.start_services(stack, "api-server")
        airflow.start_services(stack, "scheduler", "dag-processor", "triggerer", "worker")

        url = f"http://{HOST}:{port}"
        airflow.api = api = stack.enter_context(httpx.Client(base_url=f"{url}/api/v2", timeout=120, trust_env=False))
        assert api.get(f"{url}/webfunnel/").status_code != 200
        login = {"username": "admin", "password": read_env(directory / ".env")["ADMIN_PASSWORD"]}
        token = api.post(f"{url}/auth/token", json=login).raise_for_status().json()["access_token"]
        api.headers["Authorization"] = f"Bearer {token}"
        for dag in DAG_IDS:
            airflow.wait_for_dag(dag, TIMEOUT_SECONDS)
            assert wait_until(lambda dag=dag: airflow.list_runs(dag), TIMEOUT_SECONDS), dag
            run = airflow.list_runs(dag)[0]["dag_run_id"]
            assert airflow.wait_for_run(dag, run, TIMEOUT_SECONDS) == "success", dag

        assert "Started registration" in api.get(f"{url}/webfunnel/", follow_redirects=True).text
        run = airflow.list_runs("web_funnel")[0]["dag_run_id"]
        log = api.get(f"/dags/web_funnel/dagRuns/{run}/taskInstances/load_step/logs/1", params={"map_index": 0})
        assert "Result: " in log.text
    assert any(mail.subject.startswith("web_funnel") for mail in inbox.list_messages())
    assert any((directory / "home/data/store").rglob("*.parquet"))
    with psycopg.connect(warehouse_url) as db:
        assert db.execute("select count(distinct funnel_step_id) from webfunnel.funnel_daily").fetchone() == (6,)
