"""The remaining quota of each property, as GA4 last reported it."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from webfunnel.funnel.steps import get_property_id, read_steps
from webfunnel.ga4.quota import HOUR, STANDARD_QUOTA, get_daily_quota_reset
from webfunnel.reports.spec import ReportSpec, read_report_specs
from webfunnel.ui.backend import FUNNEL_DAG, REPORTS_DAG
from webfunnel.ui.request_context import RequestContext
from webfunnel.warehouse.db import Warehouse


class QuotaBucket(NamedTuple):
    name: str
    remaining: int
    standard_limit: int
    has_reset: bool


class PropertyQuota(NamedTuple):
    property_id: int
    read_at: datetime | None
    buckets: list[QuotaBucket]
    error: str | None
    """Why GA4 rejected a request after `read_at`, which makes `buckets` outdated."""
    error_until: datetime | None


def read_quotas(context: RequestContext, db: Warehouse, now: datetime) -> list[PropertyQuota]:
    """Return the quota of each property that is loaded by a DAG which the user may read."""
    settings, property_ids = context.settings, set()
    if context.has_permission("read", FUNNEL_DAG):
        property_ids |= {settings.property_id, *(get_property_id(step, settings) for step in read_steps(db))}
    if context.has_permission("read", REPORTS_DAG):
        specs = [spec for spec in read_report_specs(settings).values() if isinstance(spec, ReportSpec)]
        property_ids |= {property_id for spec in specs for property_id in spec.get_property_ids(settings)}
    return [
        PropertyQuota(property_id, read_at, _list_buckets(remaining, read_at, now) if read_at else [], error, until)
        for property_id, remaining, read_at, error, until in db.execute_file("ui/quota")
        if property_id in property_ids
    ]


def _list_buckets(remaining: Mapping[str, int], read_at: datetime, now: datetime) -> list[QuotaBucket]:
    reset_times = {"tokens_per_day": get_daily_quota_reset(read_at)}
    return [
        QuotaBucket(name, remaining[name], limit, now >= reset_times.get(name, read_at + HOUR))
        for name, limit in STANDARD_QUOTA.items()
        if name in remaining
    ]
