import tomllib

import pytest
from packaging.requirements import Requirement

from tests.install.support import read_files, run_init
from tests.support import ROOT
from webfunnel.cli.scaffold import MANIFEST_NAME, sync_files


def test_init_writes_the_repository_files_and_a_second_run_keeps_edits(tmp_path):
    assert "Set property_id" in run_init(tmp_path)
    written = read_files(tmp_path)
    assert {"dags/web_funnel.py", "plugins/webfunnel_plugin.py", "include/webfunnel.schema.json"} < written.keys()
    assert [name for name in written if name != MANIFEST_NAME and written[name] != (ROOT / name).read_bytes()] == []
    assert b"$schema=./webfunnel.schema.json" in written["include/webfunnel.yaml"].splitlines()[0]

    (tmp_path / "include/webfunnel.yaml").write_text("property_id: 7")
    assert "Kept your include/webfunnel.yaml.\n" in run_init(tmp_path)
    assert read_files(tmp_path) == written | {"include/webfunnel.yaml": b"property_id: 7"}


def test_an_upgrade_replaces_and_removes_only_unedited_files(tmp_path):
    sync_files(tmp_path, dict.fromkeys(["same", "old", "edited", "edited_old", "deleted", "edited_deleted"], b"1"))
    for name in ("edited", "edited_old", "edited_deleted", "unrelated", "preexisting"):
        (tmp_path / name).write_bytes(b"mine")
    newer = {"same": b"1", "edited": b"1"} | dict.fromkeys(["old", "edited_old", "preexisting", "sub/new"], b"2")
    assert sync_files(tmp_path, newer) == {
        "same": "unchanged",
        "old": "updated",
        "edited": "kept",
        "edited_old": "conflict",
        "preexisting": "conflict",
        "sub/new": "written",
        "deleted": "removed",
        "edited_deleted": "obsolete",
    }
    after = read_files(tmp_path)
    del after[MANIFEST_NAME]
    assert after == (
        {"same": b"1"}
        | dict.fromkeys(["old", "sub/new", "edited_old.new", "preexisting.new"], b"2")
        | dict.fromkeys(["edited", "edited_old", "edited_deleted", "unrelated", "preexisting"], b"mine")
    )
    assert set(sync_files(tmp_path, newer).values()) == {"unchanged", "kept"}


def test_managed_requirements_are_the_projects_ranges_without_airflow_and_with_each_extra_in_comments(tmp_path):
    def parse_requirements(lines):
        return {Requirement(line.removeprefix("# ")) for line in lines}

    run_init(tmp_path, "--managed")
    assert {path.name for path in tmp_path.iterdir()} == {"dags", "plugins", "requirements.txt", MANIFEST_NAME}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    main, *extras = (block.splitlines() for block in (tmp_path / "requirements.txt").read_text().split("\n\n"))
    assert parse_requirements(main) == {
        requirement
        for requirement in parse_requirements(project["dependencies"])
        if requirement.name != "apache-airflow"
    }
    assert "==" not in "".join(main)
    assert {heading.split("`")[1]: parse_requirements(lines) for heading, *lines in extras} == {
        extra: parse_requirements(lines) for extra, lines in project["optional-dependencies"].items() if extra != "dev"
    }


@pytest.mark.parametrize(
    ("existing_path", "message"),
    [
        ("dags", "cannot be written"),
        (MANIFEST_NAME, "is not a valid JSON object"),
        ("plugins/webfunnel.yaml", "Add --managed"),
    ],
)
def test_a_conflicting_file_is_reported_and_unchanged(tmp_path, existing_path, message):
    (tmp_path / existing_path).parent.mkdir(exist_ok=True)
    (tmp_path / existing_path).write_text("mine")
    assert message in run_init(tmp_path, exit_code=1)
    assert read_files(tmp_path) == {existing_path: b"mine"}
