"""Which process imports the tasks' modules, for each start method and setting."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT
from webfunnel.orchestration import preload

# The start-up order of `airflow scheduler`, with one worker that loads the plugins as a task does.
SCHEDULER_SCRIPT = """
import gc, json, multiprocessing, sys
import airflow

def run_task():
    inherited = list(sys.modules)
    from airflow.sdk.plugins_manager import _get_plugins
    plugins, errors = _get_plugins()
    assert "webfunnel" in [plugin.name for plugin in plugins], errors
    print(json.dumps({
        "start_method": multiprocessing.get_start_method(),
        "inherited": inherited,
        "imported": [name for name in sys.modules if name not in inherited],
        "frozen_count": gc.get_freeze_count(),
    }))

if __name__ == "__main__":
    from airflow.plugins_manager import ensure_plugins_loaded
    from airflow.utils.process_utils import set_component_mp_start_method
    set_component_mp_start_method("scheduler")
    ensure_plugins_loaded()
    worker = multiprocessing.Process(target=run_task)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
"""
CELERY_SCRIPT = """
import json, sys
import airflow
from celery.signals import worker_init

{load_extension}
before_start = list(sys.modules)
worker_init.send(sender=None)
print(json.dumps({{"before_start": before_start, "after_start": list(sys.modules)}}))
"""
LOAD_PLUGIN = "import runpy; runpy.run_path('plugins/webfunnel_plugin.py')"
LOAD_ENTRY_POINT = """
from celery.bin.celery import celery
assert celery.commands["webfunnel"].hidden
"""


@pytest.fixture
def run_script(tmp_path):
    def run_source(source, *arguments, **options):
        """Run `source` with Airflow's options, given as SECTION__NAME, and return the JSON that it prints."""
        script = tmp_path / "component.py"
        script.write_text(source)
        options = {"CORE__PLUGINS_FOLDER": ROOT / "plugins", "CORE__LOAD_EXAMPLES": False} | options
        environment = os.environ | {f"AIRFLOW__{name}": str(value) for name, value in options.items()}
        output = subprocess.check_output([sys.executable, script, *arguments], cwd=ROOT, env=environment, text=True)
        [result] = [line for line in output.splitlines() if line.startswith('{"')]
        return json.loads(result)

    return run_source


def find_missing_modules(module_names):
    return [name for name in preload.MODULES if name not in module_names]


def find_client_modules(module_names):
    return [name for name in module_names if name.startswith(("grpc", "google.analytics", "webfunnel.funnel"))]


@pytest.mark.parametrize(
    ("options", "expected_method"),
    [
        ({}, "forkserver" if sys.version_info >= (3, 14) else "fork"),
        ({"CORE__MP_START_METHOD": "fork"}, "fork"),
        ({"CORE__MP_START_METHOD": "forkserver", "CORE__LAZY_LOAD_PLUGINS": False}, "forkserver"),
    ],
    ids=["defaults", "fork", "forkserver-eager-plugins"],
)
@pytest.mark.skipif(sys.platform != "linux", reason="the default start method is spawn elsewhere")
def test_task_inherits_preloaded_modules(run_script, options, expected_method):
    task = run_script(SCHEDULER_SCRIPT, "scheduler", **options)
    assert task["start_method"] == expected_method
    assert find_missing_modules(task["inherited"]) == []
    assert [name for name in task["imported"] if name.startswith("webfunnel.")] == []
    if expected_method == "forkserver":
        assert task["frozen_count"] > 10_000


@pytest.mark.slow
def test_spawned_task_does_not_repeat_preload(run_script):
    task = run_script(SCHEDULER_SCRIPT, "scheduler", CORE__MP_START_METHOD="spawn")
    assert task["start_method"] == "spawn"
    assert find_client_modules(task["inherited"] + task["imported"]) == []
    assert [name for name in task["imported"] if name.startswith(("webfunnel.", "airflow.timetables.trigger"))] == []


@pytest.mark.slow
@pytest.mark.parametrize("section", ["CORE", "SCHEDULER"])
def test_configured_forkserver_preload_is_unchanged(run_script, section):
    options = {"CORE__MP_START_METHOD": "forkserver", f"{section}__MP_FORKSERVER_PRELOAD": "airflow, wave"}
    task = run_script(SCHEDULER_SCRIPT, "scheduler", **options)
    assert "wave" in task["inherited"]
    assert find_client_modules(task["inherited"] + task["imported"]) == []


@pytest.mark.slow
def test_configured_forkserver_preload_can_include_webfunnel(run_script):
    modules = "airflow,wave,webfunnel.orchestration.preload_forkserver"
    task = run_script(
        SCHEDULER_SCRIPT, "scheduler", CORE__MP_START_METHOD="forkserver", CORE__MP_FORKSERVER_PRELOAD=modules
    )
    assert "wave" in task["inherited"]
    assert find_missing_modules(task["inherited"]) == []


def test_preload_continues_after_import_raises(tmp_path, monkeypatch):
    (tmp_path / "incompatible_module.py").write_text("raise TypeError('incompatible protobuf version')")
    (tmp_path / "compatible_module.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(preload, "MODULES", ("incompatible_module", "compatible_module"))
    preload.preload_modules()
    assert sys.modules.pop("compatible_module")


@pytest.mark.parametrize("load_extension", [LOAD_PLUGIN, LOAD_ENTRY_POINT], ids=["plugin", "entry-point"])
def test_celery_worker_preloads_only_on_start_signal(run_script, load_extension):
    # A task runs the plugin with the worker's argv too, but sends no signal.
    worker = run_script(CELERY_SCRIPT.format(load_extension=load_extension), "celery", "worker")
    assert find_client_modules(worker["before_start"]) == []
    assert find_missing_modules(worker["after_start"]) == []


def test_celery_worker_without_plugin_does_not_preload(run_script, tmp_path):
    script = CELERY_SCRIPT.format(load_extension=LOAD_ENTRY_POINT)
    worker = run_script(script, "celery", "worker", CORE__PLUGINS_FOLDER=tmp_path / "no_plugins")
    assert find_client_modules(worker["after_start"]) == []
