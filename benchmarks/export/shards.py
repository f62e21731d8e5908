"""Generate shards of any size in the export's schema. They are cached between runs.

As in real exports, a few users have most of the events, a page's events share their timestamp, rows are
unsorted, one in a hundred has no user and one in a thousand is duplicated.
"""

from datetime import date, timedelta
from pathlib import Path

import duckdb

from sandbox.stack.directories import CHECKOUT, get_cache_directory

REAL_SHARDS_DIRECTORY = CHECKOUT.parent / "shared/data/ga4-export/merch-store"
FIRST_DATE = date(2026, 3, 1)
EVENTS_PER_VISIT = 11.9

_MACROS = """
set enable_progress_bar = false;
-- A deterministic pseudorandom number in [0, 1).
create macro uniform(seed, salt) as hash(seed * 31 + hash(salt) % 1000003) / pow(2, 64);
create macro choose(seed, salt, choices) as
    choices[1 + floor(len(choices) * pow(uniform(seed, salt), 2))::int];
create macro make_parameter(name, text_value, number) as {
    key: name,
    value: {string_value: text_value::varchar, int_value: number::bigint,
            float_value: null::double, double_value: null::double}
};
"""

_WRITE_SHARD = """
copy (
    with visits as (
        select $day_index * 100000000::bigint + range as visit,
            floor($user_count * pow(uniform(visit, 'who'), 1.5))::bigint as visitor,
            $midnight + floor(80000 * uniform(visit, 'when'))::bigint as started_at,
            uniform(visit, 'intent') as exit_fraction
        from range($visit_count)
    ), pages as (
        select *, unnest(range(1 + floor(-3.2 * ln(1e-9 + exit_fraction))::int)) as page from visits
    ), hits as (
        select *, visit * 100 + page as page_id,
            (started_at + page * 40) * 1000000 + floor(1e6 * uniform(page_id, 'jitter'))::bigint as timestamp_micros,
            floor(3000 * pow(uniform(page_id, 'product'), 3))::int as product,
            list_filter([
                if(page = 0, 'session_start', null),
                if(page = 0 and uniform(visit, 'new') < 0.4, 'first_visit', null),
                'page_view',
                if(uniform(page_id, 'view') < 0.2 + 0.1 * least(page, 3), 'view_item', null),
                if(uniform(page_id, 'offer') < 0.15, 'view_promotion', null),
                if(uniform(page_id, 'scroll') < 0.45, 'scroll', null),
                if(uniform(page_id, 'search') < 0.03, 'view_search_results', null),
                if(page > 1 and uniform(page_id, 'cart') < 0.12, 'add_to_cart', null),
                if(page > 3 and uniform(page_id, 'checkout') < 0.1, 'begin_checkout', null),
                if(page > 5 and uniform(page_id, 'payment') < 0.12, 'add_payment_info', null),
                if(page > 6 and uniform(page_id, 'buy') < 0.12, 'purchase', null),
                if(uniform(page_id, 'stay') < 0.7, 'user_engagement', null)
            ], lambda name: name is not null) as names
        from pages
    ), events as (
        select * exclude (names), unnest(names) as name, unnest(range(1, len(names) + 1)) as event_index from hits
    )
    select
        $event_date as event_date,
        timestamp_micros as event_timestamp,
        name as event_name,
        [
            make_parameter('page_title', 'Product ' || product || ' | The shop', null),
            make_parameter('ga_session_id', null, started_at),
            make_parameter('page_location', 'https://shop.example/products/' || product
                || if(page = 0 and exit_fraction > 0.8, '?gclid=' || hash(visit), ''), null),
            make_parameter('ga_session_number', null, 1 + floor(-ln(1e-9 + uniform(visit, 'nth')))),
            make_parameter('session_engaged', (page > 0)::int, null),
            make_parameter('page_referrer', 'https://shop.example/products/' || product // 2, null),
            make_parameter('engagement_time_msec', null, floor(30000 * uniform(page_id, name))),
            make_parameter('plan', choose(visitor, 'plan', ['free', 'plus', 'team']), null)
        ] as event_params,
        if(uniform(visitor, 'signed in') < 0.1, 'u' || visitor, null) as user_id,
        if(uniform(visit, 'consent') < 0.01, null, concat(hash(visitor) >> 33, '.', 1700000000 + visitor))
            as user_pseudo_id,
        [make_parameter('tier', 'gold', null)][:(uniform(visitor, 'tier') < 0.1)::int] as user_properties,
        {
            category: choose(visitor, 'device', ['mobile', 'desktop', 'tablet']),
            operating_system: choose(visitor, 'system', ['Android', 'iOS', 'Windows', 'Macintosh', 'Linux']),
            web_info: {browser: choose(visitor, 'browser', ['Chrome', 'Safari', 'Edge']), hostname: 'shop.example'}
        } as device,
        {country: 'Country ' || floor(150 * pow(uniform(visitor, 'country'), 4))::int} as geo,
        {name: '(organic)', medium: 'organic', source: choose(visitor, 'first', ['google', 'bing'])} as traffic_source,
        '1' as stream_id,
        'WEB' as platform,
        {
            purchase_revenue_in_usd: if(name = 'purchase', 5 + product % 90, null)::double,
            transaction_id: if(name = 'purchase', 'T' || page_id, null)
        } as ecommerce,
        [
            {
                item_id: 'SKU' || (product + offset_in_cart), item_name: 'Product ' || (product + offset_in_cart),
                item_brand: 'Brand ' || product % 20, item_category: 'Category ' || product % 50,
                price_in_usd: (5 + product % 90)::double, quantity: 1::bigint
            }
            for offset_in_cart in range(case
                when name in ('view_item', 'add_to_cart') then 1
                when name in ('begin_checkout', 'add_payment_info', 'purchase') then 1 + visit % 4
                else 0
            end)
        ] as items,
        event_index as batch_event_index,
        timestamp_micros // 1000 as batch_page_id,
        1::bigint as batch_ordering_id,
        {cross_channel_campaign: {
            campaign_name: 'Campaign ' || floor(40 * uniform(visit, 'campaign'))::int,
            source: choose(visit, 'source', ['google', '(direct)', 'newsletter']),
            medium: choose(visit, 'source', ['cpc', '(none)', 'email'])
        }} as session_traffic_source_last_click
    from (select *, unnest(range(1 + (uniform(page_id, name || ' twice') < 0.001)::int)) from events)
) to $path (format parquet)
"""


def generate_shards(event_count: int, day_count: int) -> Path:
    """Return a directory with about `event_count` events, in one shard for each of `day_count` dates."""
    directory = get_cache_directory() / f"shards2-{event_count}-{day_count}"
    if not directory.exists():
        temporary_directory = directory.with_suffix(".tmp")
        temporary_directory.mkdir(exist_ok=True)
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
            db.execute(_MACROS)
            for index in range(day_count):
                parameters = _build_parameters(temporary_directory, index, event_count // day_count, event_count // 15)
                db.execute(_WRITE_SHARD, parameters)
        temporary_directory.rename(directory)
    return directory


def _build_parameters(output_directory: Path, day_index: int, event_count: int, user_count: int) -> dict[str, object]:
    day = FIRST_DATE + timedelta(days=day_index)
    return {
        "day_index": day_index,
        "event_date": f"{day:%Y%m%d}",
        "midnight": (day - date(1970, 1, 1)).days * 86_400,
        "visit_count": round(event_count / EVENTS_PER_VISIT),
        "user_count": user_count,
        "path": str(output_directory / f"events_{day:%Y%m%d}.parquet"),
    }
