"""Virtual environments, built on first use, for programs whose dependencies conflict with the project's."""

import hashlib
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from sandbox.stack.directories import get_cache_directory


def create_environment(name: str, *requirements: str, base: Path = Path(sys.executable)) -> Path:
    """Return the interpreter of a cached virtual environment that has `requirements` installed."""
    environment_directory = (
        get_cache_directory() / f"{name}-{hashlib.sha256(repr(requirements).encode()).hexdigest()[:8]}"
    )
    python, completion_marker = environment_directory / "bin" / "python", environment_directory / ".complete"
    uv = [str(Path(sys.executable).with_name("uv")), "--quiet"]
    with FileLock(f"{environment_directory}.lock"):
        if not (completion_marker.exists() and python.exists()):
            print(f"Installing {name} (once)", file=sys.stderr)
            subprocess.run([*uv, "venv", "--clear", "--python", base, environment_directory], check=True)
            subprocess.run([*uv, "pip", "install", "--python", python, *requirements], check=True)
            completion_marker.touch()
    return python
