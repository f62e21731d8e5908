"""Generates the events that GA4 would export for a synthetic shop.

Every random value is a hash of the seed, an entity and a salt, so a date's events do not depend on the requested range.
Changing a salt changes the generated data.
"""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa

from sandbox.events import SCHEMA, connect_duckdb

HOST = "shop.example"
ADS_CUSTOMER_ID = "1234567890"
WEEKDAY_TRAFFIC = (1.15, 1.15, 1.1, 1.05, 1.0, 0.7, 0.85)


class Channel(NamedTuple):
    weight: int
    source: str
    medium: str
    campaign: str
    ads_campaign_id: str | None
    landing_page: str
    conversion_factor: float


class Device(NamedTuple):
    weight: int
    category: str
    operating_system: str
    browser: str
    conversion_factor: float


class Country(NamedTuple):
    weight: int
    name: str


class Product(NamedTuple):
    weight: int
    slug: str
    price: float


class Step(NamedTuple):
    """One event of a session, which occurs in the fraction `probability` of sessions.

    An optional step is independent of the session's purchase intent.
    """

    page_number: int
    page: str
    name: str
    probability: float
    category: str | None = None
    is_optional: bool = False


CHANNELS = (
    Channel(7, "google", "organic", "(organic)", None, "/", 0.9),
    Channel(4, "(direct)", "(none)", "(direct)", None, "/", 1.1),
    Channel(2, "google", "cpc", "Brand search", "1001", "/", 1.5),
    Channel(3, "google", "cpc", "Outdoor gear", "1002", "/gear", 1.0),
    Channel(2, "google", "cpc", "Display prospecting", "1003", "/sale?ref=banner", 0.4),
    Channel(1, "newsletter", "email", "Weekly picks", None, "/sale", 1.4),
    Channel(1, "trails.example", "referral", "(referral)", None, "/blog", 0.7),
)
DEVICES = (
    Device(5, "desktop", "Windows", "Chrome", 1.2),
    Device(2, "desktop", "Macintosh", "Safari", 1.2),
    Device(1, "desktop", "Linux", "Firefox", 1.1),
    Device(6, "mobile", "Android", "Chrome", 0.8),
    Device(5, "mobile", "iOS", "Safari", 0.9),
    Device(1, "tablet", "iOS", "Safari", 1.0),
)
COUNTRIES = (
    Country(8, "United States"),
    Country(4, "Germany"),
    Country(3, "United Kingdom"),
    Country(2, "Canada"),
    Country(1, "Japan"),
)
PRODUCTS = (
    Product(5, "bottle", 19.5),
    Product(4, "headlamp", 34.0),
    Product(3, "backpack", 89.0),
    Product(2, "jacket", 149.0),
    Product(1, "tent", 279.0),
)
JOURNEY = (
    Step(0, "{landing}", "first_visit", 1),
    Step(0, "{landing}", "session_start", 1),
    Step(0, "{landing}", "page_view", 1),
    Step(1, "/search?q={product}", "page_view", 0.2, is_optional=True),
    Step(2, "/products/{product}", "page_view", 0.55),
    Step(2, "/products/{product}", "view_item", 0.55),
    Step(2, "/products/{product}", "add_to_cart", 0.24, "Shop"),
    Step(3, "/delivery", "page_view", 0.08, is_optional=True),
    Step(4, "/basket", "page_view", 0.2),
    Step(5, "/register", "page_view", 0.16),
    Step(5, "/register", "start_registration", 0.14, "Account"),
    Step(5, "/register", "sign_up", 0.1, "Account"),
    Step(6, "/checkout", "page_view", 0.075),
    Step(6, "/checkout", "begin_checkout", 0.075),
    Step(7, "/thanks", "page_view", 0.045),
    Step(7, "/thanks", "purchase", 0.045),
)


def generate_shop_events(
    first: date, last: date, *, seed: int = 1, visitors_per_day: int = 300, time_zone: str = "UTC"
) -> pa.Table:
    """Return the shop's events from `first` to `last` inclusive, in the export schema."""
    days = [first + timedelta(days=offset) for offset in range((last - first).days + 1)]
    if not days:
        return SCHEMA.empty_table()
    calendar = [
        {
            "day": day,
            "day_started_at": int(datetime.combine(day, time(), ZoneInfo(time_zone)).timestamp()),
            "mean_visit_count": visitors_per_day * WEEKDAY_TRAFFIC[day.weekday()],
        }
        for day in days
    ]
    tables = {
        "calendar": calendar,
        "channels": _assign_buckets(CHANNELS),
        "devices": _assign_buckets(DEVICES),
        "countries": _assign_buckets(COUNTRIES),
        "products": _assign_buckets(PRODUCTS),
        "journey": [{"step_index": step_index, **step._asdict()} for step_index, step in enumerate(JOURNEY)],
    }
    with connect_duckdb() as db:
        for name, rows in tables.items():
            db.from_arrow(pa.Table.from_pylist(rows)).create(name)
        db.execute(_MACROS)
        db.execute(_VISITS, {"seed": seed, "returning_pool_size": visitors_per_day * 0.3})
        events = db.sql(_EVENTS, params={"host": HOST, "customer_id": ADS_CUSTOMER_ID}).to_arrow_table()
    return events.cast(SCHEMA.append(events.schema.field("items")))


def _assign_buckets(options: tuple[Channel | Device | Country | Product, ...]) -> list[dict[str, object]]:
    """Return 100 numbered buckets, assigned to `options` in proportion to their weights."""
    weighted_options = [option for option in options for _ in range(option.weight)]
    return [
        {"bucket": bucket, **weighted_options[bucket * len(weighted_options) // 100]._asdict()} for bucket in range(100)
    ]


_MACROS = """
create macro hash_fraction(entity, salt) as hash(concat(entity, '/', salt)) / pow(2, 64);
create macro hash_bucket(entity, salt) as floor(100 * hash_fraction(entity, salt));
create macro parameter(name, string_input, int_input) as {
    key: name,
    value: {string_value: string_input::varchar, int_value: int_input::bigint,
            float_value: null::double, double_value: null::double}
};
"""

# A visitor's ID is the ID of their first visit. The first `$returning_pool_size` visits of each date are always by
# new visitors, even at the lowest traffic, so a later visit can select one of them as a returning visitor.
_VISITS = """
create table visits as
with numbered_visits as (
    select day, day_started_at, unnest(range(
        ceil(mean_visit_count * (0.9 + 0.2 * hash_fraction(concat($seed, '/', day), 'weather')))::int
    )) as visit_index
    from calendar
), identified_visits as (
    select *,
        concat($seed, '/', day, '/', visit_index) as visit,
        visit_index < $returning_pool_size or hash_fraction(visit, 'new') < 0.55 as is_new,
        day - (1 + floor(30 * pow(hash_fraction(visit, 'absence'), 3)))::int as first_day,
        case when is_new then visit
            else concat($seed, '/', first_day, '/', floor($returning_pool_size * hash_fraction(visit, 'who'))::int)
        end as visitor
    from numbered_visits
)
select day, visit, is_new, visitor, channel, first_channel, device, country, product,
    day_started_at + floor(11 * 3600 * (hash_fraction(visit, 'hour') + sqrt(hash_fraction(visit, 'later'))))::int
        as started_at,
    10 + floor(110 * hash_fraction(visit, 'pace'))::int as seconds_per_page,
    hash_fraction(visit, 'intent') / channel.conversion_factor / device.conversion_factor as drop_off_score,
    drop_off_score < 0.7 or hash_fraction(visit, 'lingers') < 0.3 as engaged
from identified_visits
join channels as channel on channel.bucket = hash_bucket(visit, 'channel')
join channels as first_channel on first_channel.bucket = hash_bucket(visitor, 'channel')
join devices as device on device.bucket = hash_bucket(visitor, 'device')
join countries as country on country.bucket = hash_bucket(visitor, 'country')
join products as product on product.bucket = hash_bucket(visit, 'product')
"""

_EVENTS = """
with hits as (
    select *,
        replace(replace(page, '{landing}', channel.landing_page), '{product}', product.slug) as path,
        (started_at + page_number * seconds_per_page) * 1000000 as timestamp_micros
    from visits, journey
    where (probability = 1 or if(is_optional, hash_fraction(visit, page), drop_off_score) < probability)
        and (is_new or name != 'first_visit')
    order by day, timestamp_micros, visit, step_index
)
select
    strftime(day, '%Y%m%d') as event_date,
    timestamp_micros as event_timestamp,
    name as event_name,
    [
        parameter('page_location', concat('https://', $host, path), null),
        parameter('page_title', coalesce(nullif(regexp_extract(path, '(\\w*)(\\?|$)', 1), ''), 'home'), null),
        parameter('ga_session_id', null, started_at),
        parameter('ga_session_number', null, if(is_new, 1, 2))
    ] || if(category is null, [], [
        parameter('event_category', category, null), parameter('event_label', product.slug, null)
    ]) as event_params,
    null::varchar as user_id,
    concat(hash(visitor) >> 32, '.', hash(visitor) % 1000000000) as user_pseudo_id,
    [parameter('', null, null)][:0] as user_properties,
    {
        category: device.category,
        operating_system: device.operating_system,
        web_info: {browser: device.browser, hostname: $host}
    } as device,
    {country: country.name} as geo,
    {name: first_channel.campaign, medium: first_channel.medium, source: first_channel.source}
        as traffic_source,
    '1' as stream_id,
    'WEB' as platform,
    {
        purchase_revenue: if(name = 'purchase', product.price, null),
        transaction_id: if(name = 'purchase', hash(visit)::varchar, null),
        purchase_revenue_in_usd: if(name = 'purchase', product.price, null)
    } as ecommerce,
    is_new or engaged as is_active_user,
    step_index as batch_event_index,
    timestamp_micros // 1000 as batch_page_id,
    1 as batch_ordering_id,
    {
        google_ads_campaign: if(channel.ads_campaign_id is null, null, {
            customer_id: $customer_id, campaign_id: channel.ads_campaign_id, campaign_name: channel.campaign
        }),
        cross_channel_campaign: {
            campaign_id: channel.ads_campaign_id, campaign_name: channel.campaign,
            source: channel.source, medium: channel.medium
        }
    } as session_traffic_source_last_click,
    if(name in ('view_item', 'add_to_cart', 'begin_checkout', 'purchase'), [{
        item_id: upper(product.slug), item_name: product.slug, quantity: 1::bigint,
        price: product.price, price_in_usd: product.price,
        item_revenue: if(name = 'purchase', product.price, null),
        item_revenue_in_usd: if(name = 'purchase', product.price, null)
    }], []) as items
from hits
"""
