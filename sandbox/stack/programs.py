"""Programs installed from conda-forge on first use: by default, Postgres and Mailpit."""

import asyncio
import hashlib
import os
import shutil
import sys
from pathlib import Path

import rattler
from filelock import FileLock

from sandbox.stack.directories import get_cache_directory

PACKAGES = ("postgresql 18.*", "mailpit 1.*")


def get_executable_path(name: str, packages: tuple[str, ...] = PACKAGES) -> Path:
    """Return the path of the executable `name`, after installing `packages` if they are not cached."""
    prefix = get_cache_directory() / f"programs-{hashlib.sha256(repr(packages).encode()).hexdigest()[:8]}"
    completion_marker = prefix / ".complete"
    with FileLock(prefix.with_suffix(".lock")):
        if not completion_marker.exists():
            print(f"Downloading {' and '.join(package.split()[0] for package in packages)} (once)", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install_packages(prefix, packages))
            completion_marker.touch()
    return prefix / "bin" / name


async def _install_packages(prefix: Path, packages: tuple[str, ...]) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    # Postgres's own user must be able to read the files. They are hard links into the package
    # cache, which is why that is not shared with installs made under another umask.
    umask = os.umask(0o022)
    try:
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)
    finally:
        os.umask(umask)
