"""The `export` section of the settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from webfunnel.settings.validation import Section

DEFAULT_POLLING_MINUTES = 15
MAX_COPIED_TABLE_LENGTH = 50  # with a prefix and a suffix, it must fit the 63 bytes of a Postgres name
_LOCATION_HINT = "Give a BigQuery dataset as project.dataset, or a directory on the workers."


class ExportQuery(Section):
    table: str = Field(pattern=r"^[a-z][a-z0-9_]{0,99}$", description="Use lower-case letters, digits and underscores.")
    file: str = Field(description="Give the path of a SQL file, from the settings file's directory.")
    mode: Literal["overwrite", "append"] = Field("overwrite", description="Use overwrite or append.")
    warehouse: bool = Field(False, description="Use true to also load the rows into the warehouse table query_<table>.")

    @model_validator(mode="after")
    def _validate_table_length(self) -> Self:
        if self.warehouse and len(self.table) > MAX_COPIED_TABLE_LENGTH:
            raise ValueError(f"with warehouse: true, table may have at most {MAX_COPIED_TABLE_LENGTH} characters")
        return self


class ExportSettings(Section):
    source: str = Field(description=_LOCATION_HINT)
    store: str = Field(description=_LOCATION_HINT)
    subscription: str | None = Field(
        None,
        pattern=r"^projects/[^/\s]+/subscriptions/[^/\s]+$",
        description="Give its full name: projects/my-project/subscriptions/ga4-export.",
    )
    every_minutes: int = Field(DEFAULT_POLLING_MINUTES, ge=1, le=1_440, description="Give minutes, up to a day.")
    intraday_every_minutes: int = Field(60, ge=0, le=1_440, description="Give minutes, up to a day.")
    late_after_hours: float = Field(24, ge=0, le=240, description="Give hours, up to 240, or 0 for no such email.")
    revision_days: int = Field(3, ge=0, le=90, description="Give a number of days from 0 to 90.")
    retention_days: int | None = Field(
        None, ge=1, le=36_500, description="Give the days to keep before today, or omit it to keep all."
    )
    max_gigabytes_billed: float = Field(100, ge=0.02, le=10**6, description="Give gigabytes for one query, from 0.02.")
    queries: tuple[ExportQuery, ...] = Field((), description="List the queries, each with a table and a file.")
