"""The canonical text is hashed into stored fingerprints. Changing it reloads the history of every step that uses it."""

import pytest

from webfunnel.filters import canonicalize_filter


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", "all"),
        ("city==São Paulo", r'city equals "S\u00e3o Paulo"'),
        (
            "ga:eventAction==Start Registration",
            'or(eventName equals/i "start registration", eventName equals/i "start_registration")',
        ),
        ("hour!=09;city=@York", 'and(city contains/i "york", not(hour equals "09"))'),
        (r"ga:pagePath=~^/\D", r'pagePathPlusQueryString regex/i "^/\\D"'),
        ("{field: city, full_regex: Y.*, case_sensitive: true}", 'city full_regex "Y.*"'),
        ("{field: city, begins_with: Y}", 'city begins_with/i "y"'),
        ("{field: city, ends_with: K}", 'city ends_with/i "k"'),
        ("{field: city, empty: true}", "city empty"),
        ("sessions<>1_2.5", "and(sessions <= 2.5, sessions >= 1)"),
        ("sessions==3,sessions>7,sessions<1", "or(sessions < 1, sessions = 3, sessions > 7)"),
    ],
)
def test_canonical_text_is_stable(read_expression, source, expected):
    assert canonicalize_filter(read_expression(source)) == expected


@pytest.mark.parametrize(
    ("source", "equivalent_source"),
    [
        ("city==a,city==b;hour==09", "hour==09;city==b,city==a"),
        ("city==a,city==b,hour==09", "or: [hour==09, {field: city, in_list: [b, a]}]"),
        ("city!=a;city!=b", "not: {field: city, in_list: [a, b]}"),
        ("city==a;hour==09", "and: [{or: [city==a;hour==09, hour==09;city==a]}, city==a]"),
        ("ga:source=@Google", "sessionSource=@google"),
        ("ga:bounceRate>50", "bounceRate>0.50"),
        ("sessions>=1;sessions<=2.0", {"field": "sessions", "between": [1.0, 2]}),
    ],
)
def test_equivalent_filters_have_the_same_canonical_text(read_expression, source, equivalent_source):
    assert canonicalize_filter(read_expression(source)) == canonicalize_filter(read_expression(equivalent_source))


def test_different_filters_have_different_canonical_texts(read_expression):
    sources = [
        *("city==a", "city==A", "city!=a", "city=@a", "city=~a", "region==a", r"city=~\d", r"city=~\D"),
        *("city==a;city==b", "city==a,city==b", r'city==a"\, city equals "b'),
    ]
    assert len({canonicalize_filter(read_expression(source)) for source in sources}) == len(sources)
