import pytest

from webfunnel.filters import FieldCatalog, FilterError, read_step_filter


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("eventName==a;ga:sessions>5", "character 14: sessions is a metric"),
        ("eventName==a,sessions>5", "day's total"),
        ("not: {or: [city==York, eventCount<2]}", "day's total"),
        ("nthDay==0000", "differs from run to run"),
        ("eventName==a;eventName==b", 'character 14: an event has only one name, and "b"'),
        ("ga:eventAction==Sign Up;city==York;ga:eventAction==Log In", "only one name"),
        ("eventName==a;eventName==A", "only one name"),
        ("eventName==a,eventName==b;eventName==c,eventName==d", "only one name"),
        ("eventName==a;eventName==b,city==York", "only one name"),
        ("eventName==a;eventName=@b", "only one name"),
        ("eventName=~^a$;eventName=~^(b|c)$", "only one name"),
        ("and: [eventName==a, {field: eventName, full_regex: b|c}]", "only one name"),
        ("and: [eventName==a, {field: eventName, in_list: [b, c]}]", "only one name"),
        ("or: [city==York, {and: [eventName==a, eventName==b]}]", "or[1].and[1]"),
        ("and: [eventName==a, {or: [city==York, eventName==b;hour==09]}]", "only one name"),
        ("not: {or: [eventName!=a, eventName!=b]}", "only one name"),
        ("eventName==a,eventName==b;eventName==b,eventName==c;eventName==a,eventName==c", "only one name"),
    ],
)
def test_step_filter_that_would_miscount_visitors_is_rejected(source, expected_message):
    with pytest.raises(FilterError) as raised:
        read_step_filter(source, FieldCatalog.load_standard(), {})
    assert expected_message in raised.value.cause


@pytest.mark.parametrize(
    "source",
    [
        "",
        "eventName==a,eventName==b;city==York",
        "eventName==a;eventName==a",
        "eventName==a;eventName!=b",
        "eventName!=a;eventName!=b",
        "eventName=@sign;eventName=@up",
        "eventName=~^a|b$;eventName==ax",
        "eventName==sign_up;eventName=~^SIGN",
        "ga:eventAction==Sign Up;eventName==sign_up",
        "ga:eventAction==Sign Up;eventName!=Sign Up;eventName!=Sign_Up",
        "eventName==a,eventName==b;eventName==b,eventName==c",
        "eventName==a,city==York;eventName==b,hour==09",
        "or: [eventName==a;city==York, eventName==b;city==Hull]",
        "percentScrolled>50",
    ],
)
def test_step_filter_that_one_event_can_satisfy_is_accepted(read_expression, source):
    assert read_step_filter(source, FieldCatalog.load_standard(), {}) == read_expression(source)
