from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webfunnel.tabular.cell_parsers import create_date_parser, parse_count

dates = st.dates(date(2000, 1, 1), date(2040, 1, 1))


@given(st.integers(0, 10**12), st.sampled_from(["", ",", ".", " ", "'", "\u202f"]))
def test_count_round_trips_with_any_thousands_separator(number, separator):
    assert parse_count(f"{number:,}".replace(",", separator)) == number


@pytest.mark.parametrize(("text", "number"), [("12.0", 12), ("12,00", 12), ("1,234.00", 1234), ("1.234,0", 1234)])
def test_zero_decimals_are_dropped(text, number):
    assert parse_count(text) == number


@pytest.mark.parametrize("text", ["", "-1", "1.5", "1,23", "0.123", "1,234.567", "1.2E+03", "9" * 20])
def test_invalid_count_is_rejected(text):
    with pytest.raises(ValueError, match="is "):
        parse_count(text)


@given(dates, st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%d 00:00:00"]))
def test_unambiguous_date_round_trips(day, date_format):
    assert create_date_parser([], None)(day.strftime(date_format)) == day


@given(st.lists(dates, min_size=1), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%a %d.%m.%Y"]))
def test_numeric_date_column_is_parsed_correctly_or_rejected(days, date_format):
    column = [day.strftime(date_format) for day in days]
    date_order = "month-first" if date_format.startswith("%m") else "day-first"
    assert list(map(create_date_parser(column, date_order), column)) == days
    if any(day.day > 12 for day in days) or all(day.day == day.month for day in days):
        assert list(map(create_date_parser(column, None), column)) == days
    else:
        with pytest.raises(ValueError, match="--day-first"):
            list(map(create_date_parser(column, None), column))


@given(
    st.lists(dates, min_size=1),
    st.sampled_from([("%y-%m-%d", "year-first"), ("%d.%m.%y", "day-first"), ("%m/%d/%y", "month-first")]),
)
def test_two_digit_year_is_parsed_correctly_or_rejected(days, format_and_order):
    date_format, date_order = format_and_order
    column = [day.strftime(date_format) for day in days]
    assert list(map(create_date_parser(column, date_order), column)) == days
    if any(day.day > 12 and date_order == "month-first" for day in days) or all(
        day.day == day.month == day.year - 2000 for day in days
    ):
        assert list(map(create_date_parser(column, None), column)) == days
    else:
        with pytest.raises(ValueError, match=f"--{date_order}"):
            list(map(create_date_parser(column, None), column))


def test_column_with_mixed_date_orders_is_rejected():
    column = ["13/01/2024", "01/14/2024"]
    with pytest.raises(ValueError, match="mixes day-first and month-first"):
        create_date_parser(column, None)(column[0])


@pytest.mark.parametrize("text", ["March 2024", "2024", "45123", "2024-13-01", "31/02/2024", "1 2 2024", "Total"])
def test_incomplete_or_invalid_date_is_rejected(text):
    with pytest.raises(ValueError, match="is not a whole date"):
        create_date_parser([text], None)(text)


def test_spreadsheet_number_formats_are_named_in_the_error():
    with pytest.raises(ValueError, match="scientific notation"):
        parse_count("1.23E+04")
    with pytest.raises(ValueError, match="serial number"):
        create_date_parser([], None)("43525")
