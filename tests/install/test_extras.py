import json
import sys
from importlib import import_module, metadata

import pytest
from click.testing import CliRunner

from webfunnel.cli.app import app
from webfunnel.extras import format_install_hint, translate_import_errors
from webfunnel.loads.source import run_check


@pytest.fixture
def no_duckdb(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "webfunnel.engines.duckdb_engine", raising=False)


def test_a_command_and_a_check_name_the_extra(no_duckdb, tmp_path):
    result = CliRunner().invoke(app, ["funnel", "a", "b", "--events", str(tmp_path)], catch_exceptions=False)
    check_result = run_check("Export", lambda: import_module("webfunnel.engines.duckdb_engine"))
    assert (result.exit_code, check_result.status) == (1, "FAIL")
    for text in (result.output, str(check_result)):
        assert "duckdb is not installed" in text
        assert format_install_hint("analyses") in text


def test_any_other_missing_module_stays_an_error():
    with pytest.raises(ModuleNotFoundError), translate_import_errors():
        import_module("duckdb_and_more")


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        (
            {"url": "ssh://git@example.com/w.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "pip install 'webfunnel[ads] @ git+ssh://git@example.com/w.git@abc'",
        ),
        ({"url": "file://HERE/my%20clone", "dir_info": {}}, "pip install 'HERE/my clone[ads]'"),
        ({"url": "file://HERE/my%20clone", "dir_info": {"editable": True}}, "pip install -e 'HERE/my clone[ads]'"),
        ({"url": "file://HERE/deleted.whl", "archive_info": {}}, "pip install '.[ads]'"),
        ({}, "pip install '.[ads]'"),
        (None, "under `ads` in requirements.txt, and update the environment with that file."),
    ],
)
def test_the_install_command_uses_the_origin_of_the_installed_distribution(tmp_path, monkeypatch, origin, command):
    (tmp_path / "my clone").mkdir()
    (tmp_path / "direct_url.json").write_text(json.dumps(origin).replace("HERE", str(tmp_path)))
    installed = [] if origin is None else [metadata.Distribution.at(tmp_path)]
    monkeypatch.setattr(metadata, "distributions", lambda name: installed)
    assert format_install_hint("ads").endswith(command.replace("HERE", str(tmp_path)))
