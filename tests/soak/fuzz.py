"""Fuzz the filter and Ads query parsers. Each must quickly parse a mutated text, or reject it with a clear error."""

import argparse
import random
import re
import sys
import time
from collections import Counter

from sandbox.ads.grammar import parse_gaql
from tests.ads.test_queries import QUERY_TOKENS, compile_to_gaql
from tests.filters.test_properties import FRAGMENTS
from webfunnel.filters import (
    FieldCatalog,
    build_ga4_filters,
    canonicalize_filter,
    describe_filter,
    read_filter,
    read_step_filter,
)
from webfunnel.problems import Problem

MAX_CPU_SECONDS = 2
MAX_MESSAGE_LENGTH = 2_000
SIZES = (100, 1_000, 9_900, 19_900, 49_000, 99_000)  # just inside and far past the limits
FILTERS = (
    r"ga:pagePath=~^/(a|b)+\.html$,ga:source!@goo\,gle;ga:userType==New Visitor",
    "ga:eventAction==Start Registration;sessions<>1_5",
    "ga%3Acity%3D%3DYork%2Ccity%3D%40a",
    '{"and": [{"not": "city==York"}, {"field": "country", "in_list": ["Peru", "Chad"]}]}',
    "or:\n  - {field: city, regex: 'a{2}[b-c]*'}\n  - not: {field: sessions, between: [1, 2.5]}\n",
)
QUERIES = (
    "SELECT campaign.id, metrics.clicks FROM campaign WHERE campaign.name LIKE 'a%' AND segments.date DURING "
    "LAST_7_DAYS AND campaign.id IN (1, 2) ORDER BY metrics.clicks DESC LIMIT 5 PARAMETERS include_drafts = true",
    "SELECT c.[Name] AS n, Cost FROM CampaignPerformance c WHERE NOT (Clicks = 1) AND Cost BETWEEN 1 AND 2.5 "
    "AND Date >= '2026-01-01' AND Name NOT IN ('a''b', 'c') /* why */ ORDER BY Cost LIMIT 9;",
    "SELECT * FROM CampaignPerformance WHERE Device = 'MOBILE' AND 5 < Clicks AND Name IS NOT NULL",
)


def parse_filter(text, rng):
    if expression := rng.choice([read_filter, read_step_filter])(text, FieldCatalog.load_standard()):
        assert describe_filter(expression).isprintable()
        assert canonicalize_filter(expression)
        assert build_ga4_filters(expression)


def parse_query(text, _):
    assert parse_gaql(compile_to_gaql(text)).resource  # the fake server's own grammar


PARSERS = {"filters": (parse_filter, FILTERS, FRAGMENTS), "Ads queries": (parse_query, QUERIES, QUERY_TOKENS)}


def mutate_text(rng, samples, fragments):
    """Return a sample with up to three token ranges deleted, replaced or, rarely, repeated many times."""
    tokens = re.findall(r"\w+|.", rng.choice(samples), re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(tokens) + 1)
        token_range = slice(start, start + rng.choice([0, 1, 1, 2, 4, 8]))
        random_text = rng.choice(["", " "]).join(
            rng.choices([*fragments, chr(rng.randrange(0x3000))], k=rng.randint(1, 2))
        )
        replacement = rng.choice(["", random_text, f" {random_text} ", "".join(tokens[token_range])[:60] * 2])
        tokens[token_range] = [
            replacement * (rng.choice(SIZES) // len(replacement))
            if replacement and rng.random() < 0.05
            else replacement
        ]
    return "".join(tokens)


def classify_result(parse_text, text, rng):
    try:
        parse_text(text, rng)
    except Problem as error:
        is_clear = error.cause and error.hint and len(str(error)) < MAX_MESSAGE_LENGTH
        return "rejected" if is_clear and str(error).isprintable() else "FAILED: an unclear message"
    except Exception as error:
        return f"FAILED: {type(error).__name__}"
    return "parsed"


def fuzz_parser(name, seed, count):
    parse_text, samples, fragments = PARSERS[name]
    rng, result_counts, max_seconds, shortest_failing_inputs = random.Random(seed), Counter(), 0, {}
    assert {classify_result(parse_text, sample, rng) for sample in samples} <= {
        "parsed",
        "rejected",
    }  # also does the imports
    for _ in range(count):
        text, started_at = mutate_text(rng, samples, fragments), time.process_time()
        result = classify_result(parse_text, text, rng)
        seconds = time.process_time() - started_at
        result = "FAILED: slow" if seconds > MAX_CPU_SECONDS else result
        result_counts[result] += 1
        max_seconds = max(max_seconds, seconds)
        if result.startswith("FAILED"):
            shortest_failing_inputs[result] = min(text, shortest_failing_inputs.get(result, text), key=len)
    print(f"{name}: {dict(result_counts)}. The slowest took {max_seconds:.2f} s of CPU.")
    for result, text in shortest_failing_inputs.items():
        print(f"  {result}, on {len(text):,} characters: {text[:400]!r}")
    return not shortest_failing_inputs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.soak.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=30_000, help="texts for each parser (default: 30000)")
    options = parser.parse_args()
    passed = [fuzz_parser(name, options.seed, options.count) for name in PARSERS]
    sys.exit(not all(passed))
