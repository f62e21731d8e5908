"""Loads the preset reports from the synthetic shop, as the demo does."""

from collections import Counter

import pytest
import yaml

from sandbox.shop import PRODUCTS, generate_shop_events
from tests.reports.conftest import Reports
from tests.support import ROOT, make_march_date
from webfunnel.problems import Problem

PRESET_NAMES = list(yaml.safe_load((ROOT / "plugins/webfunnel/reports/presets.yaml").read_text(encoding="utf-8")))


def test_every_preset_report_loads_and_matches_the_shop_events(funnel):
    funnel.site.set_events(shop := generate_shop_events(make_march_date(1), make_march_date(17), visitors_per_day=40))
    funnel.options |= {"history_start": make_march_date(9), "reports": PRESET_NAMES}
    reports = Reports(funnel)
    reports.run_jobs()
    empty_reports = {name for name in PRESET_NAMES if not funnel.execute_sql(f"select 1 from report_{name} limit 1")}
    assert empty_reports == {name for name in PRESET_NAMES if name.startswith(("publisher_ads", "purchases_in_app"))}

    events = [event for event in shop.to_pylist() if event["event_date"] >= "20260309"]
    slugs = {product.price: product.slug for product in PRODUCTS}
    purchase_counts = Counter(
        slugs[event["ecommerce"]["purchase_revenue"]] for event in events if event["event_name"] == "purchase"
    )
    purchases_query = (
        "select item_id, sum(items_purchased) from report_items_by_id where items_purchased > 0 group by 1"
    )
    assert dict(funnel.execute_sql(purchases_query)) == purchase_counts != {}
    active_users = {
        event["user_pseudo_id"] for event in events if event["is_active_user"] and event["event_date"] >= "20260311"
    }
    assert funnel.execute_sql(
        "select active7_day_users from report_active_users_7_days where date = %s", make_march_date(17)
    ) == [(len(active_users),)]


def test_rolling_user_metrics_are_unsupported_with_other_dimensions(funnel):
    reports = Reports(funnel)
    reports.define(dimensions=["date", "country"], metrics=["active7DayUsers"])
    with pytest.raises(Problem, match="The fake server does not support active7DayUsers"):
        reports.run_jobs()
