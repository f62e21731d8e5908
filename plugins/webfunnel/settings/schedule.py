"""The `schedule` section of the settings."""

from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, field_validator

from webfunnel.settings.validation import Section

DEFAULT_HOUR = 6


class Schedule(Section):
    hour: int | None = Field(None, ge=0, le=23, description="Give a whole hour from 0 to 23.")
    cron: str | None = Field(
        None,
        description='Give five cron fields in quotes, such as "30 5 * * 1-5", for a time that exists. Remove `hour`.',
    )
    time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="Give an IANA name, such as Europe/Berlin.")

    @field_validator("cron")
    @classmethod
    def _validate_cron(cls, expression: str, info: ValidationInfo) -> str:
        from croniter import croniter

        if info.data.get("hour") is not None:
            raise ValueError("hour and cron are alternatives")
        if len(expression.split()) > 5:
            raise ValueError("a sixth field would schedule seconds")
        croniter(expression).get_next()  # raises a ValueError for a date that never occurs, too
        return expression

    @property
    def cron_expression(self) -> str:
        """`cron`, or the expression for one run a day at `hour`."""
        return self.cron or f"0 {DEFAULT_HOUR if self.hour is None else self.hour} * * *"
