"""Published Universal Analytics filters, keyed by their line number in ua-filters.tsv.

The filters are third-party data, so an expected description is a template: each `{}` is replaced with the next
value in the line, verbatim.
"""

import re

import pytest

FIELD_MAP = {"ga:dimension1": "customUser:colour", "ga:dimension2": "customEvent:format"}

PATH = "pagePathPlusQueryString"
TERM = "sessionManualTerm"
CATEGORY = "customEvent:event_category"
LABEL = "customEvent:event_label"


def format_equals(field):
    return f'{field} is "{{}}"'


def format_not_equals(field):
    return f'{field} is not "{{}}"'


def format_matches(field):
    return f'{field} matches "{{}}" (any case)'


def format_not_matches(field):
    return f'{field} does not match "{{}}" (any case)'


def format_and(*descriptions):
    return " AND ".join(descriptions)


def format_or(*descriptions):
    return f"({' OR '.join(descriptions)})"


ACTION = 'eventName is "{}" (any case)'

EXPECTED_DESCRIPTIONS = {
    2: format_matches(PATH),
    3: format_not_equals(TERM),
    4: "sessions is more than 99",
    6: format_equals(CATEGORY),
    7: format_and(format_equals(PATH), format_not_equals(TERM), format_not_equals(TERM)),
    8: format_equals("pagePath"),
    10: format_matches("eventName"),
    11: format_matches(CATEGORY),
    12: format_and(format_matches(CATEGORY), format_or(*[format_matches("eventName")] * 3)),
    13: format_matches("pagePath"),
    14: format_and(format_matches("pagePath"), format_not_matches("pageTitle")),
    15: format_matches(PATH),
    16: format_equals(PATH),
    17: format_equals(PATH),
    18: format_not_equals("sourceMedium"),
    19: format_equals("customEvent:format"),
    21: format_and(format_not_matches("pagePath"), format_not_matches("pageTitle")),
    22: format_and(format_not_matches("pagePath"), format_not_matches("pageTitle")),
    23: format_and(format_matches(PATH), format_not_equals(TERM)),
    24: format_and(
        format_equals(CATEGORY), format_not_matches(LABEL), format_not_matches(LABEL), format_matches(LABEL)
    ),
    25: format_and(format_equals(CATEGORY), ACTION, format_equals(LABEL)),
    26: format_not_equals(TERM),
    27: format_matches("pagePath"),
    28: format_and(format_matches("pagePath"), format_not_equals(TERM)),
    29: format_and(format_matches("pagePath"), format_not_equals("sessionSourceMedium")),
    31: format_and(format_equals(PATH), format_or(*[format_equals(CATEGORY)] * 6)),
    32: "sessions is more than 100",
    33: format_equals("operatingSystem"),
    34: format_equals("browser"),
    35: format_matches("hostName"),
    36: format_matches(CATEGORY),
    37: format_not_matches(PATH),
    38: "eventCount is more than 100",
    39: format_not_matches(PATH),
    40: format_not_matches(LABEL),
    41: "sessions is at least 10",
    42: format_and(format_equals(CATEGORY), format_equals(LABEL)),
    43: format_and(format_matches(CATEGORY), format_not_equals(CATEGORY)),
    44: ACTION,
    45: ACTION,
    47: format_and(format_equals("sessionMedium"), format_not_equals(TERM), format_not_equals(TERM)),
    48: format_and(
        format_or(format_equals("sessionMedium"), format_equals("sessionMedium")), 'newVsReturning is not "returning"'
    ),
    49: format_not_equals("sessionSource"),
    50: format_and("sessions is more than 0", format_matches(PATH)),
    52: rf'{PATH} matches "[;,\-].+" (any case)',
    53: "screenPageViews is more than 100 OR userEngagementDuration is less than 2000 OR bounceRate is 1",
    55: "screenPageViews is between 10 and 50",
    56: format_not_equals("date"),
    57: 'newVsReturning is "returning"',
    58: format_not_equals("customUser:colour"),
    60: format_and(
        format_equals("browser"), format_or(format_equals("operatingSystem"), format_equals("operatingSystem"))
    ),
    63: 'city contains "York" (any case)',
    64: 'city does not contain "York" (any case)',
    65: 'country is "United States" AND languageCode does not match "^en.*" (any case)',
    66: 'country is "United States" AND sessions is more than 5',
}

NO_EQUIVALENT = "no equivalent in GA4. The closest GA4 field is"
EXPECTED_ERRORS = {
    5: (1, f"{NO_EQUIVALENT} sessionSource,"),
    9: (45, f"{NO_EQUIVALENT} sessionSource,"),
    20: (1, f"{NO_EQUIVALENT} eventCount,"),
    30: (37, f"{NO_EQUIVALENT} sessionSource,"),
    46: (1, f"{NO_EQUIVALENT} sessionDefaultChannelGroup,"),
    51: (1, f"{NO_EQUIVALENT} screenPageViews,"),
    54: (1, "cannot join the metric eventValue and the dimension sessionManualTerm by OR"),
    59: (23, f"{NO_EQUIVALENT} sessions,"),
    61: (1, 'Did you mean "ga:landingPagePath=~^'),
    62: (1, 'Did you mean "ga:landingPagePath!~^'),
}


@pytest.fixture(scope="module")
def published_filters(shared_data):
    rows = (shared_data / "ua-filters.tsv").read_text().splitlines()[1:]
    return {line_number: row.split("\t")[0] for line_number, row in enumerate(rows, start=2)}


def test_every_line_has_one_expectation(published_filters):
    assert sorted([*EXPECTED_DESCRIPTIONS, *EXPECTED_ERRORS]) == list(published_filters)


@pytest.mark.parametrize("line_number", EXPECTED_DESCRIPTIONS)
def test_supported_filter_is_translated(published_filters, describe_source, line_number):
    values = re.findall(r"[=!][=~]([^,;]*)", published_filters[line_number])
    assert describe_source(published_filters[line_number], FIELD_MAP) == EXPECTED_DESCRIPTIONS[line_number].format(
        *values
    )


@pytest.mark.parametrize("line_number", EXPECTED_ERRORS)
def test_unsupported_filter_is_rejected(published_filters, get_error_message, line_number):
    position, reason = EXPECTED_ERRORS[line_number]
    message = get_error_message(published_filters[line_number], FIELD_MAP)
    assert f"at character {position}:" in message
    assert reason in message


@pytest.mark.parametrize("line_number", [19, 58])
def test_numbered_dimensions_require_field_map(published_filters, get_error_message, line_number):
    assert "in the setting field_map" in get_error_message(published_filters[line_number])
