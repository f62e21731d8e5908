"""docker-compose.yaml as Compose itself reads it. `config` needs no Docker engine."""

import json
import subprocess
import sys

from sandbox.stack.programs import get_executable_path
from tests.support import ROOT

DEMO_ENV_FILE = ROOT / "deploy" / "demo.env"


def create_env_file(path):
    return subprocess.run([sys.executable, ROOT / "deploy" / "new_env.py", path], capture_output=True, text=True)


def read_env(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines() if line[:1].isalpha())


def run_compose_config(*env_files, **variables):
    command = [
        get_executable_path("docker-compose", ("docker-compose 5.*",)),
        *(f"--env-file={env_file}" for env_file in env_files),
    ]
    environment = {"HOME": str(env_files[0].parent)} | variables
    return subprocess.run(
        [*command, "config", "--format=json"], cwd=ROOT, env=environment, capture_output=True, text=True
    )


def read_compose_config(*env_files, **variables):
    result = run_compose_config(*env_files, **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def get_mounts(service):
    return {mount["target"]: mount for mount in service.get("volumes", [])}
