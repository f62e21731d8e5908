import pytest

from webfunnel.filters import MAX_CONDITIONS, MAX_LENGTH, iter_conditions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("city==York", 'city is "York"'),
        ("city!=York", 'city is not "York"'),
        ("city=@York", 'city contains "York" (any case)'),
        ("city!@York", 'city does not contain "York" (any case)'),
        ("city=~^Y", 'city matches "^Y" (any case)'),
        ("city!~^Y", 'city does not match "^Y" (any case)'),
        ("sessions==5.0", "sessions is 5"),
        ("sessions!=5", "sessions is not 5"),
        ("sessions>5", "sessions is more than 5"),
        ("sessions<-0.5", "sessions is less than -0.5"),
        ("sessions>=5", "sessions is at least 5"),
        ("sessions<=5", "sessions is at most 5"),
        ("sessions<>5_9", "sessions is between 5 and 9"),
        ("percentScrolled>=50", "percentScrolled is at least 50"),
        ("hour==09", 'hour is "09"'),
        ("city==a;city==b,city==c", 'city is "a" AND (city is "b" OR city is "c")'),
        (r"city==a\,b\;c\\d\e", r'city is "a,b;c\d\e"'),
        (r"city==a\\,city==b", r'city is "a\" OR city is "b"'),
        (r"city=~a{1\,3}\.", r'city matches "a{1,3}\." (any case)'),
        ("pageLocation==/a%20b?c=d&e=f", 'pageLocation is "/a%20b?c=d&e=f"'),
        ("ga%3Acity%3D%3DS%C3%A3o%20Paulo%3Bhour!%3D09", 'city is "São Paulo" AND hour is not "09"'),
        ("pageTitle==@home: Q and A", 'pageTitle is "@home: Q and A"'),
        ("pageTitle=@ - ", 'pageTitle contains " - " (any case)'),
        (
            " city == New York ; hour==09 , hour==10\n",
            'city is "New York" AND (hour is "09" OR hour is "10")',
        ),
        ("city==York;\r\n  hour==09\r\n", 'city is "York" AND hour is "09"'),
    ],
)
def test_text_is_parsed(describe_source, text, expected):
    assert describe_source(text) == expected


@pytest.mark.parametrize("blank_source", [None, "", " \n", {}, "{}"])
def test_blank_filter_is_read_as_none(read_expression, blank_source):
    assert read_expression(blank_source) is None


@pytest.mark.parametrize(
    ("text", "position", "expected_message"),
    [
        (";", 1, "a condition is missing"),
        ("city==York;", 12, "extra ;"),
        ("city==York,,city==Hull", 12, "a condition is missing"),
        ("pageTitle==Hello, world", 19, r"write \, instead"),
        ("pagePath=~a{1,3}", 15, r"write \, instead"),
        ("city=York", 1, "is not a condition"),
        ("sign_up", 1, "eventName==sign_up"),
        ("hour==09;city!=", 10, "has no value"),
        ("city==~^Y", 1, '"city=~^Y"'),
        ("city===York", 1, '"city==York"'),
        ("city!=@York", 1, '"city!@York"'),
        ("city==York ", 1, "ends with a space"),
        ("city=='York'", 1, "quotes"),
        ("city==York AND hour==09", 1, "second condition"),
        ("city==York&&hour==09", 1, "second condition"),
        ("city==York\nhour==09", 1, "second condition"),
        ("city==Yo\0rk", 1, "unprintable"),
        ("city==\ud800", 1, "unprintable"),
        ("city<>York", 1, "write !="),
        ("sessions<>9_5", 1, "lower bound 9 exceeds the upper bound 5"),
        ("sessions>many", 1, "not a number"),
        ("sessions>nan", 1, "not a number"),
        ("sessions>1e999", 1, "out of range"),
        ("sessions=@5", 1, "is a metric"),
        ("city==York,sessions>5", 12, "by OR"),
        ("users::condition::ga:city==York", 1, "segment"),
        ("city=~(?!York)", 1, "RE2"),
        (r"city=~(a)\1", 1, "RE2"),
        ("city%3D%3DNew+York", 14, "%20 or %2B"),
        ("city%3D%3D%FF", 5, "not UTF-8"),
    ],
)
def test_error_message_has_the_location_and_the_cause_or_hint(get_error_message, text, position, expected_message):
    message = get_error_message(text)
    assert f"at character {position}:" in message
    assert expected_message in message


def test_invalid_regex_writes_nothing_to_stdout_or_stderr(get_error_message, capfd):
    assert "missing )" in get_error_message("city=~(")
    assert capfd.readouterr() == ("", "")


def test_length_limit(read_expression, get_error_message):
    max_length_text = "city==".ljust(MAX_LENGTH, "x")
    assert read_expression(max_length_text).field == "city"
    assert "longer than 10,000 characters" in get_error_message(max_length_text + "x")


def test_condition_limit(read_expression, get_error_message):
    max_conditions_text = ",".join(["city==x"] * MAX_CONDITIONS)
    assert len(list(iter_conditions(read_expression(max_conditions_text)))) == MAX_CONDITIONS
    assert "more than 200 conditions" in get_error_message(max_conditions_text + ";city==x")
