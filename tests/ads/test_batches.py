from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from sandbox.ads.results import populate_message
from tests.ads.support import API_VERSION
from webfunnel.ads.batches import BatchDecoder
from webfunnel.ads.fields import build_catalog
from webfunnel.ads.library import get_batch_type
from webfunnel.ads.query import build_ads_query
from webfunnel.ads.spec import parse_query
from webfunnel.warehouse.copy_text import split_lines

INT64 = st.integers(-(2**63), 2**63 - 1)
FIELD_STRATEGIES = {
    "campaign.name": st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]), max_size=5),
    "ad_group.type": st.sampled_from(["UNSPECIFIED", "SEARCH_STANDARD"]),
    "metrics.cost_micros": INT64,
    "metrics.average_cpc": st.floats(0, 1e12),
    "campaign.network_settings.target_google_search": st.booleans(),
}


def build_expected_cells(row):
    cpc, targets_search = row.get("metrics.average_cpc"), row.get("campaign.network_settings.target_google_search")
    return [
        row.get("campaign.name"),
        row.get("ad_group.type", "UNSPECIFIED"),
        f"{Decimal(row.get('metrics.cost_micros', 0)).scaleb(-6):.6f}",
        None if cpc is None else f"{Decimal(cpc).quantize(1).scaleb(-6):.6f}",
        None if targets_search is None else str(targets_search).lower(),
    ]


@given(
    st.lists(st.fixed_dictionaries(FIELD_STRATEGIES)) | st.lists(st.fixed_dictionaries({}, optional=FIELD_STRATEGIES))
)
def test_values_stay_in_their_rows_whichever_fields_are_unset(rows):
    query = build_ads_query(
        parse_query(f"SELECT {', '.join(FIELD_STRATEGIES)} FROM ad_group"), build_catalog(API_VERSION), stored=False
    )
    batch = get_batch_type(API_VERSION)(request_id="x")
    for row in rows:
        populate_message(batch.results.add(), row | {"campaign.resource_name": "unselected"})
    text = BatchDecoder(API_VERSION, query.fetched_columns, {}).decode_batch(batch.SerializeToString()).encode_rows()
    assert list(split_lines(line + b"\n" for line in text.split(b"\n")[:-1])) == list(map(build_expected_cells, rows))
