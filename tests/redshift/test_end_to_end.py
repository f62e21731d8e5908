import pytest

from sandbox.ads import FakeAdsServer, build_shop_account
from sandbox.ads.shop import CAMPAIGN_WITHOUT_VISITS
from sandbox.shop import generate_shop_events
from tests.ads.support import Advertiser
from tests.redshift.support import Publisher
from tests.support import make_march_date

PRESETS = ["ad_daily", "keyword_daily", "search_term_daily", "place_daily", "landing_page_daily"]


@pytest.fixture
def ads(funnel, warehouse_url, monkeypatch):
    """The sample shop's data in GA4 and Google Ads, both configured to load into the funnel's schema."""
    events = generate_shop_events(make_march_date(10), make_march_date(17), visitors_per_day=100)
    funnel.site.set_events(events)
    with FakeAdsServer(funnel.clock) as ads_server:
        monkeypatch.setenv("GOOGLE_ADS_EMULATOR_HOST", ads_server.host)
        advertiser = Advertiser(warehouse_url, ads_server, funnel.clock)
        ads_server.add_account(build_shop_account(events))
        advertiser.schema = funnel.schema
        advertiser.options |= {"history_start": make_march_date(10), "queries": PRESETS}
        yield advertiser


def test_loaded_spend_joins_loaded_visitors_in_both_databases(funnel, ads, fake_redshift, s3):
    funnel.options |= {"history_start": make_march_date(10), "funnels": {"by_campaign": ["main"]}}
    funnel.add_step("Visited", "")
    funnel.add_step()
    funnel.run_jobs()
    ads.run_jobs()
    publisher = Publisher(funnel, fake_redshift, s3)
    row_counts = publisher.publish()

    for table in ["ads_accounts", *(f"ads_{name}" for name in PRESETS)]:
        assert publisher.assert_same_rows("count(*)", table) == [(row_counts[table],)] != [(0,)]
    total_columns = "currency, sum(cost), sum(clicks)"
    assert publisher.assert_same_rows(total_columns, "funnel_campaign_daily group by 1") == publisher.assert_same_rows(
        total_columns, "ads_campaign_daily group by 1"
    )
    first_step_groups = "funnel_campaign_daily where step = 1 group by 1"
    visit_rates = dict(
        publisher.assert_same_rows("campaign_id, sum(visitors) / greatest(sum(clicks), 1)", first_step_groups)
    )
    assert visit_rates.pop(CAMPAIGN_WITHOUT_VISITS) == 0
    assert [0.8 < rate <= 1 for rate in visit_rates.values()] == [True] * 3
