import pytest

from webfunnel.filters import FieldCatalog, UnknownFieldError, collect_included_values, describe_filter, read_filter

PROPERTY_CATALOG = FieldCatalog(
    dimensions=frozenset({"eventName", "sessionSource", "customEvent:category", "customUser:plan"}),
    metrics=frozenset({"keyEvents", "customEvent:price"}),
    aliases={"oldSource": "sessionSource"},
)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ga:source==x", 'sessionSource is "x"'),
        ("source==x", 'source is "x"'),
        ("hostname==x", 'hostName is "x"'),
        ("ga:eventName==Sign Up", 'eventName is "Sign Up"'),
        ("ga:customUser:plan==x", 'customUser:plan is "x"'),
        ("sessionDefaultChannelGrouping==x", 'sessionDefaultChannelGroup is "x"'),
        ("rt:eventLabel==x", 'customEvent:event_label is "x"'),
        ("ga:language==en-gb", 'languageCode is "en-gb"'),
        ("ga:visitors>1;ga:visits>2", "totalUsers is more than 1 AND sessions is more than 2"),
        ("keyEvents:purchase>1", "keyEvents:purchase is more than 1"),
        ("ga:eventAction==Sign Up", 'eventName is "Sign Up" or "Sign_Up" (any case)'),
        ("eventAction!=Sign Up", 'eventName is not "Sign Up" or "Sign_Up" (any case)'),
        (
            "{field: ga:eventAction, in_list: [A b, c], case_sensitive: true}",
            'eventName is "A b", "A_b" or "c"',
        ),
        ("ga:eventAction=@Sign Up", 'eventName contains "Sign Up" (any case)'),
        ("ga:userType==New Visitor", 'newVsReturning is "new"'),
        ("ga:userType==new", 'newVsReturning is "new"'),
        ("ga:userType!=(not set)", 'newVsReturning is not "(not set)"'),
        ("ga:visitorType=~^Returning Visitor$", 'newVsReturning is "returning"'),
        ("ga:userType!@new vis", 'newVsReturning is not "new"'),
        ("{field: ga:userType, ends_with: Visitor}", 'newVsReturning is "new" or "returning"'),
        ("{field: ga:userType, begins_with: ret}", 'newVsReturning is "returning"'),
        ("ga:channelGrouping==Social", 'sessionDefaultChannelGroup is "Organic Social" or "Paid Social"'),
        ("ga:channelGrouping==Paid Social", 'sessionDefaultChannelGroup is "Paid Social"'),
        ("ga:channelGrouping!=(Other)", 'sessionDefaultChannelGroup is not "Unassigned"'),
        ("ga:channelGrouping=@search", 'sessionDefaultChannelGroup is "Organic Search" or "Paid Search"'),
        ("ga:dataSource==app", 'platform is "Android" or "iOS"'),
        ("ga:campaign==spring", 'sessionCampaignName is "spring"'),
        (
            "ga:campaign!=(not set)",
            'sessionCampaignName is not "(not set)", "(direct)", "(organic)" or "(referral)"',
        ),
        (
            "ga:campaign=@not set",
            'sessionCampaignName contains "not set" (any case) OR '
            'sessionCampaignName is "(direct)", "(organic)" or "(referral)"',
        ),
        ("ga:fullReferrer=@t.co/", 'pageReferrer contains "t.co/" (any case)'),
        ("ga:fullReferrer==https://t.co/", 'pageReferrer is "https://t.co/"'),
        ("ga:bounceRate>33.3", "bounceRate is more than 0.333"),
        ("ga:productListCTR<>1_50", "itemListClickThroughRate is between 0.01 and 0.5"),
        ("bounceRate>0.5", "bounceRate is more than 0.5"),
    ],
)
def test_names_and_values_are_translated_to_ga4(describe_source, source, expected):
    assert describe_source(source) == expected


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("ga:userType==Loyal", "New Visitor or Returning Visitor"),
        ("{field: ga:userType, in_list: [New Visitor, Loyal]}", '"Loyal" matches no value'),
        ("ga:channelGrouping==Branded Paid Search", "filter on sessionDefaultChannelGroup"),
        ("ga:channelGrouping=@Paid", "would also match Paid Social"),
        ("ga:fullReferrer==t.co/x", "https://"),
        ("ga:fullReferrer=~^t.co", "https://"),
        ("bounceRate>50", "from 0 to 1"),
        ("ga:goal3Completions>0", "closest GA4 field is keyEvents"),
        ("ga:adFormat==Text", "no equivalent"),
        ("ga:dimension7==x", "field_map"),
        ("evntName==x", "closest valid field is eventName"),
        ("ga:pagepath==x", "closest valid field is ga:pagePath"),
        ("rt:medium==ORGANIC", "closest valid field is ga:medium"),
        ("customEvent:==x", "not a field of GA4"),
    ],
)
def test_untranslatable_filter_is_rejected(get_error_message, source, expected_message):
    assert expected_message in get_error_message(source)


@pytest.mark.parametrize("key", ["ga:dimension2", "dimension2"])
@pytest.mark.parametrize("name", ["ga:dimension2", "dimension2"])
def test_field_map_accepts_names_with_or_without_the_prefix(describe_source, key, name):
    assert describe_source(f"{name}==x", {key: "customUser:plan"}) == 'customUser:plan is "x"'


def test_values_of_an_overridden_field_are_not_translated(describe_source):
    field_map = {"ga:eventAction": "customEvent:action", "ga:socialNetwork": "customEvent:network"}
    assert describe_source("ga:eventAction==Sign Up;ga:socialNetwork==X", field_map) == (
        'customEvent:action is "Sign Up" AND customEvent:network is "X"'
    )


def test_field_map_does_not_override_ga4_names(describe_source):
    assert describe_source("source==a;ga:source==b", {"source": "firstUserSource"}) == (
        'source is "a" AND firstUserSource is "b"'
    )


def test_a_field_map_target_must_exist(get_error_message):
    assert 'maps to "cty"' in get_error_message("ga:dimension2==x", {"ga:dimension2": "cty"})


def test_custom_fields_and_aliases_of_a_property_are_accepted():
    expression = read_filter("oldSource==a;customUser:plan==b;customEvent:price==3;conversions>1", PROPERTY_CATALOG)
    assert describe_filter(expression) == (
        'sessionSource is "a" AND customUser:plan is "b" AND customEvent:price is 3 AND keyEvents is more than 1'
    )


def test_error_for_an_unregistered_custom_dimension_has_a_registration_hint():
    with pytest.raises(UnknownFieldError) as raised:
        read_filter("ga:eventCategory==Videos", PROPERTY_CATALOG)
    assert '"customEvent:event_category", which is not registered' in raised.value.cause
    assert "Admin > Custom definitions" in raised.value.hint
    assert 'event scope for "event_category"' in raised.value.hint
    assert "closest registered dimension: customEvent:category" in raised.value.hint


def test_ga4_name_missing_from_the_property_is_not_resolved_as_a_ua_name():
    with pytest.raises(UnknownFieldError, match='"source" is not a field of this property'):
        read_filter("source==google", PROPERTY_CATALOG)


def test_error_for_an_unprefixed_parameter_suggests_its_custom_dimension():
    with pytest.raises(UnknownFieldError, match="closest valid field is customUser:plan"):
        read_filter("plan==pro", PROPERTY_CATALOG)


def test_included_values_are_untranslated_and_omit_negated_conditions(read_expression):
    text = "ga:eventAction==Sign Up,eventName=@log;city!=York;sessions==5;hour>9;ga:campaign=@not set"
    assert collect_included_values(read_expression({"and": [text, {"not": "country!=Chad,region==Kent"}]})) == {
        "eventName": ["Sign Up", "log"],
        "sessionCampaignName": ["not set"],
        "country": ["Chad"],
    }
    assert collect_included_values(None) == {}
