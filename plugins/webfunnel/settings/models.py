"""The models of the settings file. A field's description is the hint for an invalid value."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PrivateAttr, WithJsonSchema

from webfunnel.dates import EARLIEST_DATE
from webfunnel.settings.ads import AdsSettings
from webfunnel.settings.export import ExportSettings
from webfunnel.settings.funnels import FunnelSettings
from webfunnel.settings.notify import Notify
from webfunnel.settings.pipelines import Pipeline
from webfunnel.settings.publish import PUBLISH_HINT, PublishEntry
from webfunnel.settings.redshift import RedshiftSettings
from webfunnel.settings.schedule import Schedule
from webfunnel.settings.validation import Section
from webfunnel.settings.values import (
    CONNECTION_ID_HINT,
    PROPERTY_ID_HINT,
    ConnectionId,
    IsoDate,
    PropertyId,
)

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WeekdayInAnyCase = Annotated[
    Weekday,
    BeforeValidator(lambda name: str(name).lower()),
    WithJsonSchema({"enum": [case(day) for case in (str.lower, str.title, str.upper) for day in get_args(Weekday)]}),
]


class Connections(Section):
    warehouse: ConnectionId = Field("warehouse", description=CONNECTION_ID_HINT)
    google: ConnectionId = Field("google_cloud_default", description=CONNECTION_ID_HINT)
    smtp: ConnectionId = Field("smtp_default", description=CONNECTION_ID_HINT)
    ads: ConnectionId = Field("google_ads_default", description=CONNECTION_ID_HINT)
    aws: ConnectionId = Field("aws_default", description=CONNECTION_ID_HINT)
    redshift: ConnectionId = Field("redshift_default", description=CONNECTION_ID_HINT)


class Tasks(Section):
    retries: int = Field(2, ge=0, le=10, description="Give a number from 0 to 10.")
    retry_delay_seconds: int = Field(60, ge=0, le=86_400, description="Give seconds, up to a day.")
    timeout_minutes: float = Field(30, gt=0, le=10_080, description="Give minutes, up to a week.")
    # Long enough to wait for GA's daily quota, which returns at midnight Pacific.
    run_timeout_minutes: float = Field(26 * 60, gt=0, le=10_080, description="Give minutes, up to a week.")


class GA4Settings(Section):
    endpoint: str | None = Field(None, description="Give host:port, such as a private Google endpoint.")
    quota_reserve: float = Field(0.25, ge=0, le=0.9, description="Give a share from 0 to 0.9.")


class Settings(Section):
    property_id: PropertyId = Field(description=PROPERTY_ID_HINT)
    history_start: IsoDate | None = Field(None, description=f"Give a YYYY-MM-DD date from {EARLIEST_DATE} on.")
    user_metric: Literal["totalUsers", "activeUsers"] = Field(
        "totalUsers", description="Use totalUsers, or activeUsers to match Users in GA's own screens."
    )
    week_start: WeekdayInAnyCase = Field("monday", description="Name a weekday, such as monday.")
    lookback_days: int = Field(0, ge=0, le=1_000, description="Give a number of days from 0 to 1000.")
    field_map: dict[str, str] = Field(
        {}, description="Map old names to GA4 names, such as ga:dimension1: customEvent:plan."
    )
    warehouse_schema: str = Field(
        "webfunnel",
        alias="schema",
        pattern=r"^[a-z_][a-z0-9_]{0,62}$",
        description="Use lower-case letters, digits and underscores.",
    )
    # Each is validated by its own task, so that an invalid report stops no other.
    reports: tuple[Any, ...] = Field((), description="List the reports, each starting with a dash.")
    analyses: tuple[Any, ...] = Field((), description="List the analyses, each starting with a dash.")
    funnels: FunnelSettings = FunnelSettings()
    export: ExportSettings | None = None
    ads: AdsSettings | None = None
    redshift: RedshiftSettings | None = None
    publish: tuple[PublishEntry, ...] = Field((), description=PUBLISH_HINT)
    schedule: Schedule = Schedule()
    notify: Notify = Notify()
    connections: Connections = Connections()
    tasks: Tasks = Tasks()
    ga4: GA4Settings = GA4Settings()

    _pipeline: Pipeline = PrivateAttr(default_factory=Pipeline)

    @classmethod
    def for_pipeline(cls, pipeline: Pipeline, values: Mapping[str, object]) -> Self:
        """Return the validated settings of `pipeline`. Raises pydantic's `ValidationError`."""
        settings = cls.model_validate(values)
        settings._pipeline = pipeline
        return settings

    @property
    def pipeline(self) -> Pipeline:
        """The pipeline whose file these settings were read from."""
        return self._pipeline

    @property
    def first_weekday(self) -> int:
        """`week_start` as a number, with 0 for Monday."""
        return get_args(Weekday).index(self.week_start)
