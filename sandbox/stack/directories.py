"""The stack's directories and secret files.

Postgres cannot run as root. Under root it runs as another user, who needs access to both
the executables and the data, so neither can be in root's home directory or in a checkout.
"""

import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

CHECKOUT = Path(__file__).resolve().parents[2]


def is_root() -> bool:
    """Return whether this process runs as root."""
    return os.geteuid() == 0


def get_cache_directory() -> Path:
    """Return the directory that all of this user's checkouts share."""
    get_cache_path = platformdirs.site_cache_path if is_root() else platformdirs.user_cache_path
    directory = get_cache_path("webfunnel")
    if directory.exists() and directory.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{directory} belongs to another user, so its executables are not trusted; delete it")
    return create_traversable_directory(directory)


def create_traversable_directory(directory: Path) -> Path:
    """Create the missing directories of a path so that other users can traverse them, whatever the umask."""
    if not directory.is_dir():
        create_traversable_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        directory.chmod(0o711)
    return directory


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a temporary directory in which Postgres can run."""
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    if is_root() and not all(ancestor.stat().st_mode & stat.S_IXOTH for ancestor in (parent, *parent.parents)):
        parent = get_cache_directory()
    with tempfile.TemporaryDirectory(prefix="webfunnel-", dir=parent) as name:
        directory = Path(name)
        directory.chmod(0o711)
        yield directory


def write_private_file(path: Path, text: str) -> None:
    """Write `text` to a file that only its owner can read."""
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")


def read_or_create_secret(path: Path, size_bytes: int = 16) -> str:
    """Return the secret in `path`, which is generated on first use."""
    if not path.exists() or not path.read_text():
        write_private_file(path, secrets.token_hex(size_bytes))
    return path.read_text()
