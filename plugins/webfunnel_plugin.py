"""Registers the web UI and the timetables. Airflow runs this file in every task, so it imports almost nothing."""

import sys
from importlib import import_module
from multiprocessing import parent_process
from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='{}' stroke='{}' "
    "stroke-width='2' stroke-linejoin='round'%3E%3Cpath d='M22 3H2l8 9.5V19l4 2v-8.5z'/%3E%3C/svg%3E"
)


class LazyApp:
    """An ASGI app that imports the web UI at its first request, so that only the API server loads it."""

    app: Any = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if self.app is None:
            from asyncio import to_thread

            # In a thread, because a blocked event loop would delay the API calls of running tasks.
            self.app = (await to_thread(import_module, "webfunnel.ui.airflow_backend")).app
        await self.app(scope, receive, send)


class WebfunnelPlugin(AirflowPlugin):
    name = "webfunnel"
    fastapi_apps = [{"name": "Funnels", "app": LazyApp(), "url_prefix": "/webfunnel"}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Funnels",
            "href": "webfunnel/",  # relative to Airflow's base URL, which may have a path
            "destination": "nav",
            "url_route": "funnels",
            "icon": ICON.format("%23dbe7f5", "%233b5470"),
            "icon_dark_mode": ICON.format("none", "%23b4c2d4"),
        }
    ]

    @property
    def timetables(self) -> list[Any]:  # type: ignore[override]
        """Return the timetable classes. A property, so that tasks do not import `airflow.timetables`."""
        from webfunnel.orchestration.timetable import CronTimetable, DeltaTimetable

        return [CronTimetable, DeltaTimetable]


# The scheduler and Celery workers fork their tasks, so the tasks inherit the modules that are imported here.
# This file also runs in each task, which inherits sys.argv and must not preload.
if sys.argv[1:2] == ["scheduler"] and parent_process() is None:
    import_module("webfunnel.orchestration.preload").preload_scheduler()
elif sys.argv[1:3] == ["celery", "worker"]:
    # Only connects a signal. Without the package's entry point, this needs [core] lazy_load_plugins off.
    import_module("webfunnel.orchestration.preload_celery")
