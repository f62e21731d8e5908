"""Value types that several sections of the settings share."""

import re
import unicodedata
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from webfunnel.dates import EARLIEST_DATE

PROPERTY_ID_HINT = (
    "Use the number shown in GA under Admin > Property details, such as 123456789; "
    "a G-... measurement id or a UA-... id is not a property id."
)
_PROPERTY_ID_SCHEMA = {"type": ["integer", "string"], "minimum": 1, "pattern": "^(properties/)?[0-9]+$"}
_DATE_SCHEMA = {"type": ["string", "integer"], "minimum": 10**7, "pattern": "^[0-9]{4}-?[0-9]{2}-?[0-9]{2}$"}


def split_addresses(value: Any) -> Any:
    """Return a string of addresses as a list, and any other value unchanged."""
    return re.split(r"\s*[,;]\s*", value.strip()) if isinstance(value, str) else value


def normalize_name(name: str) -> str:
    """Return a step's or funnel's name in Unicode NFC, the form in which the warehouse stores it."""
    return unicodedata.normalize("NFC", name)


def _strip_property_prefix(value: object) -> object:
    return value.removeprefix("properties/") if isinstance(value, str) else value


def _parse_iso_date(value: object) -> object:
    # By default, pydantic would read 20250101 as seconds since 1970.
    return date.fromisoformat(value) if isinstance(value, str) else value


CONNECTION_ID_HINT = "Give the id of an Airflow connection, and put the address and password in that connection."
ConnectionId = Annotated[str, Field(pattern=r"^[^=@?{]+$")]  # rejects a pasted DSN, which errors would quote
Address = Annotated[str, Field(pattern=r"^[^\s@<>,;]+@[^\s@<>,;]+$")]
Addresses = Annotated[tuple[Address, ...], BeforeValidator(split_addresses)]
PropertyId = Annotated[
    int, BeforeValidator(_strip_property_prefix), Field(gt=0, lt=2**63), WithJsonSchema(_PROPERTY_ID_SCHEMA)
]
IsoDate = Annotated[date, BeforeValidator(_parse_iso_date), Field(ge=EARLIEST_DATE), WithJsonSchema(_DATE_SCHEMA)]
