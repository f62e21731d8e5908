"""The `ads` section of the settings."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from webfunnel.dates import EARLIEST_DATE
from webfunnel.settings.validation import Section
from webfunnel.settings.values import CONNECTION_ID_HINT, ConnectionId, IsoDate

CUSTOMER_ID_HINT = "Use the ten digits at the top of Google Ads, such as 123-456-7890."


def normalize_customer_id(value: object) -> str:
    """Return a customer id without dashes or surrounding spaces."""
    return str(value).replace("-", "").strip()


def _split_ids(value: object) -> object:
    return str(value).split(",") if isinstance(value, str | int) else value


# Validated on use, so that one mistyped id stops no other account.
CustomerId = Annotated[str, BeforeValidator(normalize_customer_id)]
CustomerIds = Annotated[tuple[CustomerId, ...], BeforeValidator(_split_ids)]


class AdsAccounts(Section):
    """Accounts that one connection reaches."""

    customer_ids: CustomerIds = Field(min_length=1, description=f"List the accounts. {CUSTOMER_ID_HINT}")
    connection: ConnectionId | None = Field(None, description=CONNECTION_ID_HINT)
    login_customer_id: CustomerId | None = Field(None, description=CUSTOMER_ID_HINT)


class AdsSettings(AdsAccounts):
    more_accounts: tuple[AdsAccounts, ...] = Field((), description="List groups, each with its `customer_ids`.")
    # Each is validated by its own task, so that an invalid query stops no other.
    queries: tuple[Any, ...] = Field((), description="List the queries, each starting with a dash.")
    lookback_days: int = Field(30, ge=1, le=1_000, description="Give a number of days from 1 to 1000.")
    history_start: IsoDate | None = Field(None, description=f"Give a YYYY-MM-DD date from {EARLIEST_DATE} on.")
    api_version: str | None = Field(None, pattern=r"^v[0-9]{1,3}$", description="Give a version such as v26.")
    timeout_seconds: float = Field(900, gt=0, le=86_400, description="Give seconds, up to a day.")
    endpoint: str = Field("googleads.googleapis.com", description="Give host:port, such as a private Google endpoint.")
