"""Write the .env file of docker-compose.yaml, with generated secrets."""

import argparse
import base64
import os
import re
import secrets
from pathlib import Path

DEPLOY_DIRECTORY = Path(__file__).resolve().parent
IMAGE_UID = 50000


def generate_value(name: str) -> str:
    """Return a new value for the variable `name`, or an empty string if the user must set it."""
    if name == "AIRFLOW_UID":
        return str(os.getuid() or IMAGE_UID)  # never root
    if name == "FERNET_KEY":
        return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    if name.endswith("_SECRET"):
        return secrets.token_hex(64)
    return secrets.token_hex(16) if name.endswith("_PASSWORD") else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=DEPLOY_DIRECTORY.parent / ".env")
    env_path = parser.parse_args().file
    try:
        env_path.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        raise SystemExit(f"{env_path} exists, and the volumes may depend on its secrets. Edit it instead.") from None
    example = (DEPLOY_DIRECTORY / "example.env").read_text()
    env_path.write_text(re.sub(r"(?m)^(\w+)=$", lambda match: match[0] + generate_value(match[1]), example))
    print(f"Wrote {env_path}. Set GOOGLE_KEY_FILE in it. Airflow's user is admin, with the ADMIN_PASSWORD there.")


if __name__ == "__main__":
    main()
