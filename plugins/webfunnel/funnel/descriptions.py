"""Describe what a step counts, or why it cannot be loaded, without a call to GA4."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from webfunnel.filters import FieldCatalog, describe_filter
from webfunnel.funnel.steps import Step, build_step_query, get_property_id
from webfunnel.funnel.tables import build_table_query, describe_table
from webfunnel.ga4.properties import read_cached_catalog
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse


@dataclass(frozen=True)
class StepDescription:
    text: str = ""
    definition_hash: str | None = None
    error: Problem | None = None


def describe_steps(db: Warehouse, settings: Settings, steps: Sequence[Step]) -> list[StepDescription]:
    """Return each step's description. It uses the cached field catalogs, so it can run on every keystroke."""

    @cache
    def read_catalog(property_id: int) -> FieldCatalog:
        return read_cached_catalog(db, property_id) or FieldCatalog.load_standard()

    def describe_step(step: Step) -> StepDescription:
        try:
            if step.is_from_table:
                return StepDescription(describe_table(step), build_table_query(db, step, settings).definition_hash)
            query = build_step_query(step, settings, read_catalog(get_property_id(step, settings)))
        except Problem as error:
            return StepDescription(error=error)
        return StepDescription(describe_filter(query.expression), query.definition_hash)

    return [describe_step(step) for step in steps]


def compute_definition_hashes(db: Warehouse, settings: Settings, steps: Sequence[Step]) -> dict[Step, str | None]:
    """Return each step's current definition hash, or None for an invalid step."""
    descriptions = describe_steps(db, settings, steps)
    return {step: description.definition_hash for step, description in zip(steps, descriptions, strict=True)}
