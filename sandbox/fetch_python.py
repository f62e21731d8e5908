# /// script
# dependencies = ["py-rattler"]
# ///
"""Install a Python version from conda-forge, and print its interpreter's path.

The Makefile runs this before .venv exists, so it cannot import the rest of the sandbox.
"""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler


async def install_python(version: str, prefix: Path) -> None:
    """Install the default build of Python `version`, not the free-threaded one, into `prefix`."""
    specs = [f"python {version}.*", f"python_abi {version}.* *_cp{version.replace('.', '')}"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", help="a minor version, such as 3.14")
    parser.add_argument("prefix", type=Path, help="the installation directory")
    arguments = parser.parse_args()
    interpreter = arguments.prefix / "bin" / "python"
    if not interpreter.exists():
        print(f"Python {arguments.version} was not found. Downloading it from conda-forge (once)", file=sys.stderr)
        asyncio.run(install_python(arguments.version, arguments.prefix))
    print(interpreter)


if __name__ == "__main__":
    main()
