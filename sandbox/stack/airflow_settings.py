"""The environment that points Airflow at the local stack."""

import base64
import os
from pathlib import Path

from sandbox.stack.directories import CHECKOUT, create_traversable_directory, read_or_create_secret
from sandbox.stack.ports import HOST

DAGS_DIRECTORY = CHECKOUT / "dags"
PLUGINS_DIRECTORY = CHECKOUT / "plugins"
ADMIN = "admin"
VIEWER = "viewer"


def build_airflow_environment(
    home: Path, database_url: str, dags_folder: Path = DAGS_DIRECTORY, plugins_folder: Path = PLUGINS_DIRECTORY
) -> dict[str, str]:
    """Return this process's environment, with its Airflow variables replaced by those of the local stack."""
    home = create_traversable_directory(home.resolve())
    fernet_key = bytes.fromhex(read_or_create_secret(home / "fernet.secret", size_bytes=32))
    inherited = {
        name: value
        for name, value in os.environ.items()
        # Without bytecode, every Airflow process takes twice as long to start.
        if not name.startswith(("AIRFLOW", "_AIRFLOW")) and name != "PYTHONDONTWRITEBYTECODE"
    }
    no_proxy = ",".join(filter(None, [HOST, inherited.get("no_proxy") or inherited.get("NO_PROXY")]))
    return inherited | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__SECRET_KEY": read_or_create_secret(home / "api.secret"),
        "AIRFLOW__API__WORKERS": "1",
        "AIRFLOW__API_AUTH__JWT_SECRET": read_or_create_secret(home / "jwt.secret", size_bytes=64),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder.resolve()),
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__FERNET_KEY": base64.urlsafe_b64encode(fernet_key).decode(),
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default waits for DNS
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "8",
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(plugins_folder.resolve()),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{ADMIN}:admin,{VIEWER}:viewer",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url.replace("postgresql:", "postgresql+psycopg:", 1),
        "AIRFLOW__OPENLINEAGE__DISABLED": "True",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        "NO_GCE_CHECK": "true",
        "NO_PROXY": no_proxy,
        "RUNTIME__DLTHUB_TELEMETRY": "false",
        "no_proxy": no_proxy,
    }
