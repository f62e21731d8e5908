"""Parse counts, booleans and dates in the formats that spreadsheets write.

The message of each `ValueError` is a predicate, which the caller appends to the column name and the value.
"""

import re
from collections.abc import Callable, Collection
from datetime import date
from typing import Literal

from dateutil import parser

BOOLEAN_VALUES = dict.fromkeys(["true", "t", "yes", "y", "1", "on"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "off"], False
)
GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}([,.' \xa0\u202f\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0+)?")
PLAIN_INTEGER = re.compile(r"(\d+)(?:[.,]0{1,2})?")
# Three numbers, after an optional weekday.
NUMERIC_DATE = re.compile(r"(?:[A-Za-z]+[.,]* +)?(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b")
DEFAULT_DATES = [parser.parse("2000-01-01"), parser.parse("2004-03-03")]

DateOrder = Literal["day-first", "month-first", "year-first"]


def parse_count(text: str) -> int:
    """Return a non-negative integer. A separator before three digits can therefore only group thousands."""
    if plain := PLAIN_INTEGER.fullmatch(text):
        number = int(plain[1])
    elif grouped := GROUPED_INTEGER.fullmatch(text):
        number = int(re.split(r"[.,]", text.replace(grouped[1], ""))[0])
    elif re.fullmatch(r"[\d.,]+[Ee]\+?\d+", text):
        raise ValueError("is in scientific notation, which may be rounded; format the column as whole numbers")
    else:
        raise ValueError("is not a whole number")
    if number >= 2**63:
        raise ValueError("is too large for a 64-bit integer")
    return number


def parse_boolean(text: str) -> bool:
    """Return the boolean that `text` represents, ignoring case."""
    if text.casefold() not in BOOLEAN_VALUES:
        raise ValueError("is neither true nor false")
    return BOOLEAN_VALUES[text.casefold()]


def create_date_parser(cells: Collection[str], date_order: DateOrder | None) -> Callable[[str], date]:
    """Return a parser for the dates of one column.

    `date_order` resolves a date such as 03/04/2024 or 19-03-01. If None, it is inferred from the column's `cells`.
    """
    candidate_dates = [_list_candidate_dates(match) for text in cells if (match := NUMERIC_DATE.match(text))]
    inferred_orders = {order for candidates in candidate_dates if len(candidates) == 1 for order in candidates}
    if date_order is None and len(inferred_orders) == 1:
        [date_order] = inferred_orders

    def parse_date(text: str) -> date:
        if (numeric := NUMERIC_DATE.match(text)) and (candidates := _list_candidate_dates(numeric)):
            if date_order is None and len(set(candidates.values())) > 1:
                options = " or ".join(f"--{order}" for order in candidates)
                raise ValueError(f"could be {' or '.join(candidates.values())}; pass {options}")
            if date_order is None and len(inferred_orders) > 1:
                raise ValueError("is in a column that mixes day-first and month-first dates; write them as 2024-03-31")
            if date_order and date_order not in candidates:
                raise ValueError(f"is not a {date_order} date")
            text = candidates[date_order or next(iter(candidates))]
        return _parse_unambiguous_date(text)

    return parse_date


def _parse_unambiguous_date(text: str) -> date:
    if re.fullmatch(r"\d{5}", text):
        raise ValueError("is not a whole date; if it is a spreadsheet's serial number, format the column as dates")
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
            return date.fromisoformat(text)
        # dateutil takes missing parts from its default, so two defaults reveal an incomplete date.
        [parsed_date] = {parser.parse(text, default=default, ignoretz=True).date() for default in DEFAULT_DATES}
        if not re.match(r"\d{4}|.*[A-Za-z]{3}", text):
            raise ValueError("the order is ambiguous without a leading year or a month name")
    except (ValueError, OverflowError):
        raise ValueError("is not a whole date, such as 2024-03-31") from None
    return parsed_date


def _list_candidate_dates(match: re.Match[str]) -> dict[DateOrder, str]:
    """Return a `NUMERIC_DATE` match in ISO format, for each order in which its month is at most 12."""
    first, second, third = match.groups()
    fields_by_order: dict[DateOrder, tuple[str, str, str]] = {
        "day-first": (third, second, first),
        "month-first": (third, first, second),
    }
    if len(first) == len(third) == 2:
        fields_by_order["year-first"] = (first, second, third)
    return {
        order: f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}"
        for order, (year, month, day) in fields_by_order.items()
        if int(month) <= 12
    }
