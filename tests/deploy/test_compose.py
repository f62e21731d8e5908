import json
import re
import stat
import subprocess
import sys
import tomllib
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import pytest
import yaml
from cryptography.fernet import Fernet

from sandbox.stack import programs, redis
from sandbox.stack.celery import WORKER_SETTINGS
from tests.deploy.compose import (
    DEMO_ENV_FILE,
    create_env_file,
    get_mounts,
    read_compose_config,
    read_env,
    run_compose_config,
)
from tests.support import ROOT
from webfunnel.settings import Pipeline, load_settings

KEY_PATH = "/keys/google.json"
COMPONENTS = {"api-server", "scheduler", "dag-processor", "triggerer", "worker"}
SECRETS = ["API_SECRET", "FERNET_KEY", "JWT_SECRET"]
SECRETS += [f"{name}_PASSWORD" for name in ("ADMIN", "METADATA", "REDIS", "WAREHOUSE")]


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("compose") / ".env"
    assert create_env_file(path).returncode == 0
    path.write_text(path.read_text().replace("GOOGLE_KEY_FILE=", f"GOOGLE_KEY_FILE={KEY_PATH}"))
    return path


@pytest.fixture(scope="module")
def real(env_file):
    return read_compose_config(env_file)["services"]


@pytest.fixture(scope="module")
def demo(env_file):
    return read_compose_config(env_file, DEMO_ENV_FILE)["services"]


def test_it_has_every_component_of_an_airflow_on_celery(real, demo):
    assert real.keys() == COMPONENTS | {"init", "metadata", "warehouse", "redis"}
    assert demo.keys() - real.keys() == {"sandbox", "inbox"}
    assert {real[name]["environment"]["AIRFLOW__CORE__EXECUTOR"] for name in COMPONENTS} == {"CeleryExecutor"}
    assert real["worker"]["deploy"]["replicas"] == 2
    assert WORKER_SETTINGS.items() <= real["worker"]["environment"].items()


def test_the_images_have_the_versions_that_the_tests_run_on(demo):
    locked = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / "requirements.txt").read_text()))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    python = (ROOT / ".python-version").read_text().strip()
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert f"FROM apache/airflow:slim-{locked['apache-airflow']}-python{python} AS airflow" in dockerfile
    build_targets = {service["build"]["target"] for service in demo.values() if "build" in service}
    assert build_targets == set(re.findall(r"(?m)^FROM \S+ AS (\w+)", dockerfile))

    requirements = [line for line in (ROOT / "deploy/requirements.txt").read_text().splitlines() if line[0] != "#"]
    assert requirements[0] == f".[{','.join(sorted(project['optional-dependencies'].keys() - {'dev'}))}]"
    assert all(line in locked or "==" in line for line in requirements[1:])

    major_versions = dict(package.removesuffix(".*").split() for package in programs.PACKAGES + redis.PACKAGES)
    assert demo["metadata"]["image"] == demo["warehouse"]["image"] == f"postgres:{major_versions['postgresql']}"
    assert demo["redis"]["image"] == f"redis:{major_versions['redis-server']}"
    assert demo["inbox"]["image"].startswith(f"axllent/mailpit:v{major_versions['mailpit']}.")


@pytest.mark.parametrize("name", sorted(COMPONENTS))
def test_each_component_finds_the_settings_and_the_connections_that_they_name(real, name):
    environment = real[name]["environment"]
    path = PurePosixPath(environment["WEBFUNNEL_CONFIG"])
    settings_mount = get_mounts(real[name])[str(path.parent)]
    assert settings_mount["read_only"]
    connections = load_settings(Pipeline(ROOT / settings_mount["source"] / path.name)).connections
    for conn_id in (connections.warehouse, connections.google, connections.smtp):
        assert f"AIRFLOW_CONN_{conn_id.upper()}" in environment
    assert environment["GA4_EMULATOR_HOST"] == environment["GOOGLE_ADS_EMULATOR_HOST"] == ""


@pytest.mark.parametrize("deployment", ["real", "demo"])
def test_the_addresses_and_passwords_are_those_of_the_services(request, deployment):
    services = request.getfixturevalue(deployment)
    environment = services["worker"]["environment"]
    for variable in ("AIRFLOW_CONN_WAREHOUSE", "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"):
        url = urlsplit(environment[variable])
        server = services[url.hostname]["environment"]
        assert (url.username, url.password) == (server["POSTGRES_USER"], server["POSTGRES_PASSWORD"])
        assert url.path[1:] == server.get("POSTGRES_DB", url.username)
    broker = urlsplit(environment["AIRFLOW__CELERY__BROKER_URL"])
    assert services[broker.hostname]["command"][-2:] == ["--requirepass", broker.password]
    api = urlsplit(environment["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"])
    assert [port["target"] for port in services[api.hostname]["ports"]] == [api.port]


def test_only_what_calls_google_has_the_key_and_cannot_change_it(real):
    path = json.loads(real["worker"]["environment"]["AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT"])["extra"]["key_path"]
    keys = {name: get_mounts(service)[path] for name, service in real.items() if path in get_mounts(service)}
    assert keys.keys() == {"api-server", "triggerer", "worker"}
    assert {(key["source"], key["read_only"]) for key in keys.values()} == {(KEY_PATH, True)}


def test_persistent_data_is_on_named_volumes(demo):
    services_by_path = {
        "/var/lib/postgresql": {"metadata", "warehouse"},
        "/data": {"redis"},
        "/opt/airflow/logs": COMPONENTS,
        "/opt/airflow/data": COMPONENTS - {"scheduler"} | {"sandbox"},
    }
    for path, names in services_by_path.items():
        volumes = [get_mounts(demo[name])[path] for name in names]
        assert {volume["type"] for volume in volumes} == {"volume"}
        assert len({volume["source"] for volume in volumes}) == (2 if "metadata" in names else 1)


def test_ports_are_published_on_localhost_only(demo):
    published = {(name, port["host_ip"]) for name, service in demo.items() for port in service.get("ports", [])}
    assert published == {(name, "127.0.0.1") for name in ("api-server", "warehouse", "inbox")}
    assert not any("network_mode" in service for service in demo.values())


def test_every_long_running_service_has_a_health_check_a_restart_policy_and_dependencies(demo):
    for name in demo.keys() - {"init"}:
        assert demo[name]["healthcheck"]["test"][0] in ("CMD", "CMD-SHELL")
        assert demo[name]["restart"] == "unless-stopped"
    for name in COMPONENTS - {"api-server"}:
        assert demo[name]["depends_on"]["api-server"]["condition"] == "service_healthy"
    assert demo["api-server"]["depends_on"]["init"]["condition"] == "service_completed_successfully"


@pytest.mark.parametrize("name", [*SECRETS, "GOOGLE_KEY_FILE"])
def test_no_secret_has_a_default(env_file, name):
    assert read_env(ROOT / "deploy/example.env")[name] == ""
    assert name not in SECRETS or name not in read_env(DEMO_ENV_FILE)
    result = run_compose_config(env_file, **{name: ""})
    assert result.returncode
    assert f"required variable {name} is missing" in result.stderr


def test_every_secret_that_a_service_gets_comes_from_the_env_file(env_file, demo):
    generated_secrets = {read_env(env_file)[name] for name in SECRETS}
    service_secrets = set()
    for service in demo.values():
        for name, value in service.get("environment", {}).items():
            if re.search("(PASSWORD|SECRET|_KEY|_AUTH)$", name):
                service_secrets.add(value)
            service_secrets.update(re.findall(r"://\w*:([^@]+)@", value))
    assert service_secrets == generated_secrets


def test_a_new_env_file_is_private_has_its_own_secrets_and_is_never_replaced(env_file, tmp_path):
    other = tmp_path / ".env"
    create_env_file(other)
    assert stat.S_IMODE(other.stat().st_mode) == 0o600
    written = read_env(other)
    assert len({env[name] for env in (written, read_env(env_file)) for name in SECRETS}) == 2 * len(SECRETS)
    assert written["AIRFLOW_UID"] != "0"
    Fernet(written["FERNET_KEY"])
    assert "exists" in create_env_file(other).stderr
    assert read_env(other) == written


def test_the_example_lists_every_variable_and_each_of_its_values_is_accepted(env_file, tmp_path):
    example = (ROOT / "deploy/example.env").read_text()
    used_variables = set(re.findall(r"\$\{(\w+)", str(yaml.safe_load((ROOT / "docker-compose.yaml").read_text()))))
    demo_variables = {name for name in used_variables if name.startswith("DEMO_")} | {"START_PAUSED"}
    assert set(re.findall(r"(?m)^(?:# )?([A-Z_]+)=", example)) == used_variables - demo_variables
    complete_env_file = tmp_path / ".env"
    complete_env_file.write_text(re.sub(r"(?m)^# ([A-Z_]+=)", r"\1", env_file.read_text()))
    environment = read_compose_config(complete_env_file)["services"]["worker"]["environment"]
    assert json.loads(environment["AIRFLOW_CONN_SMTP_DEFAULT"])["host"] == "smtp.example.com"
    assert urlsplit(environment["AIRFLOW_CONN_WAREHOUSE"]).hostname == "host"


def test_the_demo_touches_nothing_of_the_real_deployment(env_file):
    shell = {"WAREHOUSE_URL": "postgresql://me@real/db", "SMTP_CONNECTION": "smtp://real"}
    real, demo = read_compose_config(env_file, **shell), read_compose_config(env_file, DEMO_ENV_FILE, **shell)
    assert not {volume["name"] for volume in real["volumes"].values()} & {
        volume["name"] for volume in demo["volumes"].values()
    }
    assert all(value in json.dumps(real) and value not in json.dumps(demo) for value in ("@real", "//real", KEY_PATH))


def test_the_sandbox_does_not_write_to_a_real_warehouse(real):
    names = ("GA4_EMULATOR_HOST", "GOOGLE_ADS_EMULATOR_HOST", "WEBFUNNEL_CONFIG")
    environment = {name: real["worker"]["environment"][name] for name in names}
    environment["AIRFLOW_CONN_WAREHOUSE"] = "never used"
    command = [sys.executable, "-m", "sandbox.serve"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert "--env-file deploy/demo.env" in result.stderr
