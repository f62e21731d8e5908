"""The report that every loader loads: seeded rows of a shop's traffic, in full dimension order."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import accumulate
from random import Random

DAY_COUNT = 100
REPORT_TABLE = "webfunnel.report_big"
CURRENCY = "USD"
DIMENSIONS = ("date", "pagePath", "sessionSource", "deviceCategory", "country")
METRICS = {
    "sessions": "TYPE_INTEGER",
    "screenPageViews": "TYPE_INTEGER",
    "purchaseRevenue": "TYPE_CURRENCY",
    "engagementRate": "TYPE_FLOAT",
}
Row = tuple[str, ...]

_SECTIONS = ("products", "collections", "blog", "help", "reviews")
_TOPICS = ("tent", "trail-shoes", "rain-jacket", "stove", "backpack", "sleeping-bag", "lantern")
_SOURCES = (
    "google,(direct),newsletter,bing,facebook.com,instagram.com,(not set),youtube.com,duckduckgo,reddit.com,"
    "pinterest.com,t.co,yahoo,linkedin.com,ecosia.org,partner.example"
)
_COUNTRIES = (
    "United States,United Kingdom,Germany,India,Canada,France,Australia,Brazil,Japan,Netherlands,Spain,Italy,"
    "Mexico,Sweden,Poland,Türkiye,(not set),South Korea,Switzerland,New Zealand,South Africa,Côte d'Ivoire"
)


def generate_rows_by_date(row_count: int, first_date: date) -> Iterator[tuple[date, list[Row]]]:
    """Yield `DAY_COUNT` dates from `first_date`, each with its share of `row_count` distinct rows."""
    random = Random(1)
    pages = [f"/{_SECTIONS[index % 5]}/{_TOPICS[index % 7]}-{index}" for index in range(5000)]
    dimension_values = (pages, _SOURCES.split(","), ("mobile", "desktop", "tablet"), _COUNTRIES.split(","))
    for index in range(DAY_COUNT):
        day = first_date + timedelta(days=index)
        day_row_count = row_count * (index + 1) // DAY_COUNT - row_count * index // DAY_COUNT
        keys: set[Row] = set()
        while missing_count := day_row_count - len(keys):
            keys.update(zip(*(_sample_zipf(random, values, missing_count) for values in dimension_values), strict=True))
        date_text = f"{day:%Y%m%d}"
        yield day, [(date_text, *key, *_generate_metrics(random)) for key in sorted(keys)]


def _sample_zipf(random: Random, values: Sequence[str], count: int) -> list[str]:
    """Return `count` of `values`, where the nth value is n times less frequent than the first."""
    cumulative_weights = list(accumulate(1 / rank for rank in range(1, len(values) + 1)))
    return random.choices(values, cum_weights=cumulative_weights, k=count)


def _generate_metrics(random: Random) -> Row:
    sessions = int(random.paretovariate(0.9) * 2 - 1) % 5000 + 1
    views = sessions + random.randrange(2 * sessions)
    revenue = random.randrange(500, 40_000) / 100 if random.random() < 0.08 else 0
    return str(sessions), str(views), f"{revenue:g}", f"{random.randint(0, sessions) / sessions:.17g}"
