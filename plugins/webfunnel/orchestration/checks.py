"""Test everything that a pipeline's runs need, for `webfunnel check` and the check DAG."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from webfunnel.extras import translate_import_errors
from webfunnel.loads.context import LoadContext
from webfunnel.loads.source import CheckResult, run_check
from webfunnel.orchestration.hooks.publish import list_publishers
from webfunnel.orchestration.hooks.warehouse import open_load_context
from webfunnel.orchestration.notifications.channels import check_channels
from webfunnel.orchestration.registry import SOURCES
from webfunnel.problems import Problem
from webfunnel.settings import Pipeline, load_settings


def run_all_checks(pipeline: Pipeline) -> Iterator[CheckResult]:
    """Yield the result of each check of the settings, the connections and the configured sources."""
    try:
        settings = load_settings(pipeline)
    except Problem as error:
        yield CheckResult("Settings", error)
        return
    yield CheckResult("Settings", str(pipeline.path))
    yield from check_channels(settings)
    try:
        with open_load_context(pipeline) as context:
            yield CheckResult("Warehouse", f"schema {context.db.schema}")
            yield from _run_source_checks(context)
            for publisher in list_publishers(settings):
                yield run_check(publisher.name, partial(publisher.check, context.db))
    except Problem as error:
        yield CheckResult("Warehouse", Problem(error.cause, f"{error.hint} The other checks need the warehouse."))


def _run_source_checks(context: LoadContext) -> Iterator[CheckResult]:
    reported_lines = set()  # sources that read the same property each check it
    for registration in SOURCES.values():
        if registration.section and not getattr(context.settings, registration.section):
            continue
        try:
            with translate_import_errors(), closing(registration.create_source(context)) as source:
                for result in source.run_checks():
                    if str(result) not in reported_lines:
                        reported_lines.add(str(result))
                        yield result
        except Problem as error:
            yield CheckResult(registration.dag_id, error)
