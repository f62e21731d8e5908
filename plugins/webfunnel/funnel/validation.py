"""Validate a step's filter or table before the step is stored."""

from collections.abc import Callable
from contextlib import closing
from functools import cache

from webfunnel.filters import FieldCatalog, UnknownFieldError, describe_filter, iter_conditions
from webfunnel.funnel.steps import Step, StepQuery, build_step_query, get_property_id
from webfunnel.funnel.tables import build_table_query, describe_table
from webfunnel.ga4.client import create_ga4_client
from webfunnel.ga4.properties import read_cached_catalog, refresh_catalog
from webfunnel.loads.context import LoadContext
from webfunnel.problems import TRANSIENT_ERRORS, Problem, RetryableError


def create_step_validator(context: LoadContext, *, check_access: bool = False) -> Callable[[Step], str]:
    """Return a function that describes what a step counts, or raises the error that would fail its load.

    It calls GA4 at most once per property, and only for a field that the cached catalog cannot confirm or,
    with `check_access`, for a property other than the one in the settings.
    """
    return _Validator(context, check_access).validate_step


class _Validator:
    def __init__(self, context: LoadContext, check_access: bool) -> None:
        self.context, self.settings, self.check_access = context, context.settings, check_access
        self.read_catalog, self.fetch_catalog = cache(self._read_catalog), cache(self._fetch_catalog)

    def validate_step(self, step: Step) -> str:
        if step.is_from_table:
            build_table_query(self.context.db, step, self.settings)
            return describe_table(step)
        return describe_filter(self._build_query(step).expression)

    def _build_query(self, step: Step) -> StepQuery:
        property_id = get_property_id(step, self.settings)
        if self.check_access and property_id != self.settings.property_id:
            return build_step_query(step, self.settings, self._require_catalog(property_id, f"Property {property_id}"))
        catalog = self.read_catalog(property_id)
        try:
            query = build_step_query(step, self.settings, catalog)
            has_custom_field = any(":" in condition.field for condition in iter_conditions(query.expression))
            if not (has_custom_field and catalog.accepts_any_custom_field):
                return query
        except UnknownFieldError:
            if isinstance(self.fetch_catalog(property_id), Problem):
                raise
        return build_step_query(step, self.settings, self._require_catalog(property_id, "Its custom field"))

    def _read_catalog(self, property_id: int) -> FieldCatalog:
        return read_cached_catalog(self.context.db, property_id) or FieldCatalog.load_standard()

    def _fetch_catalog(self, property_id: int) -> FieldCatalog | Problem:
        now = self.context.clock()
        try:
            with closing(create_ga4_client(self.context)) as client:
                return refresh_catalog(self.context.db, client, property_id, since=now, now=now)
        except Problem as error:
            return error

    def _require_catalog(self, property_id: int, subject: str) -> FieldCatalog:
        if isinstance(fetched := self.fetch_catalog(property_id), Problem):
            error_type = RetryableError if isinstance(fetched, TRANSIENT_ERRORS) else Problem
            raise error_type(f"{subject} cannot be checked. {fetched.cause}", fetched.hint)
        return fetched
