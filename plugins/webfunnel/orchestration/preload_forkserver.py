"""Preload on import, because a fork server can be given module names but no function to call."""

import gc

from webfunnel.orchestration.preload import preload_modules

preload_modules()
# As Airflow does before a plain fork: a task's garbage collection would otherwise traverse and copy these objects.
gc.freeze()
