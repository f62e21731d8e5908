"""Write files into a user's directory, and update them after an upgrade without overwriting an edit."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from shutil import rmtree
from typing import Literal

from webfunnel.problems import Problem

# Holds the digest of each file as it was last shipped, which distinguishes an outdated file from an edited one.
MANIFEST_NAME = ".webfunnel-init.json"

FileStatus = Literal["written", "updated", "unchanged", "removed", "kept", "conflict", "obsolete"]
"""The last three are edited files. The shipped version is the same, is written as NAME.new, or no longer exists."""


def sync_files(directory: Path, contents: Mapping[str, bytes]) -> dict[str, FileStatus]:
    """Write `contents` under `directory`, remove files that are no longer shipped, and return each file's status."""
    try:
        old_digests = _read_manifest(directory / MANIFEST_NAME)
        statuses = {
            name: _write_file(directory / name, content, old_digests.get(name)) for name, content in contents.items()
        }
        for name in sorted(old_digests.keys() - contents.keys()):
            if (digest := _compute_file_digest(directory / name)) == old_digests[name]:
                _remove_file(directory, Path(name))
                statuses[name] = "removed"
            elif digest:
                statuses[name] = "obsolete"
        manifest = {name: sha256(content).hexdigest() for name, content in contents.items()}
        (directory / MANIFEST_NAME).write_text(json.dumps(manifest, indent=0, sort_keys=True) + "\n")
    except OSError as error:
        raise Problem(
            f"{error.filename or directory} cannot be written: {error.strerror}.",
            "Fix that path or its permissions, and run `webfunnel init` again.",
        ) from None
    return statuses


def _write_file(path: Path, content: bytes, old_digest: str | None) -> FileStatus:
    current_digest, new_digest = _compute_file_digest(path), sha256(content).hexdigest()
    if current_digest == new_digest:
        return "unchanged"
    if current_digest in (None, old_digest):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return "updated" if current_digest else "written"
    if new_digest == old_digest:
        return "kept"
    path.with_name(f"{path.name}.new").write_bytes(content)
    return "conflict"


def _remove_file(directory: Path, relative_path: Path) -> None:
    """Remove the file, and each parent that then holds only bytecode: Python would import it as a namespace package."""
    (directory / relative_path).unlink()
    for parent in relative_path.parents[:-1]:
        if any(path.name != "__pycache__" for path in (directory / parent).iterdir()):
            break
        rmtree(directory / parent)


def _compute_file_digest(path: Path) -> str | None:
    return sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _read_manifest(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise Problem(
            f"{path} is not a valid JSON object.", "Delete it. Every file that differs then counts as edited."
        ) from None
