"""The `funnels` section of the settings."""

from typing import Annotated

from pydantic import AfterValidator, Field

from webfunnel.settings.validation import Section
from webfunnel.settings.values import normalize_name

DEFAULT_BREAKDOWNS = ("deviceCategory", "browser", "country", "sessionDefaultChannelGroup")
MAX_BREAKDOWNS = 10


def _validate_breakdowns(dimensions: tuple[str, ...]) -> tuple[str, ...]:
    if "date" in dimensions:
        raise ValueError("every breakdown is by date already")
    return tuple(dict.fromkeys(dimensions))


class FunnelSettings(Section):
    tables: tuple[Annotated[str, Field(pattern=r"^[^.\x00]+\.[^.\x00]+$")], ...] = Field(
        (), description="List the tables and views that steps may read, each with its schema, such as [app.installs]."
    )
    by_campaign: tuple[Annotated[str, AfterValidator(normalize_name)], ...] = Field(
        (), description="List the funnels to split by campaign, such as [main]."
    )
    breakdowns: Annotated[tuple[str, ...], AfterValidator(_validate_breakdowns)] = Field(
        DEFAULT_BREAKDOWNS,
        max_length=MAX_BREAKDOWNS,
        description=f"List up to {MAX_BREAKDOWNS} GA4 dimensions other than date, such as [deviceCategory, country], "
        "or [] to load no breakdowns.",
    )
    breakdown_weeks: int = Field(13, ge=2, le=520, description="Give the weeks of breakdowns to load, from 2 to 520.")
    steps_file: str | None = Field(
        None,
        pattern=r"^[^\x00]+\.[yY][aA]?[mM][lL]$",
        description="Give the path of a .yaml file of steps, relative to the settings file.",
    )
