"""The entries of `publish` in the settings: the destinations that dlt loads."""

from pydantic import Field, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from webfunnel.settings.pipelines import Pipeline
from webfunnel.settings.validation import Section
from webfunnel.settings.values import CONNECTION_ID_HINT, ConnectionId

PUBLISH_HINT = "List the destinations, each starting with a dash, such as `- {destination: duckdb, path: data.duckdb}`."


class PublishEntry(Section):
    destination: str = Field(
        pattern=r"^[a-z][a-z0-9_]*$",
        description="Name a SQL destination of dlt in lower case, such as bigquery, snowflake, postgres or duckdb.",
    )
    connection: ConnectionId | None = Field(
        None, validate_default=True, description=f"{CONNECTION_ID_HINT} duckdb takes `path` instead."
    )
    path: str | None = Field(
        None,
        validate_default=True,
        description="Give the database file of a duckdb destination. Other destinations take `connection` instead.",
    )
    dataset: str | None = Field(
        None, pattern=r"^[a-z][a-z0-9_]{0,49}$", description="Use up to 50 lower-case letters, digits and underscores."
    )
    options: dict[str, str] = Field(
        {}, description="Map options of the dlt destination to their values, such as location: EU."
    )

    @field_validator("connection", "path")
    @classmethod
    def _validate_location(cls, value: str | None, info: ValidationInfo) -> str | None:
        if "destination" not in info.data:
            return value
        is_required = info.field_name == ("path" if info.data["destination"] == "duckdb" else "connection")
        if is_required and value is None:
            raise PydanticKnownError("missing")
        if not is_required and value is not None:
            raise ValueError(f"{info.data['destination']} takes no {info.field_name}")
        return value

    def get_dataset(self, pipeline: Pipeline) -> str:
        """Return `dataset`, or else the pipeline's default schema."""
        return self.dataset or pipeline.default_schema

    def format_name(self, pipeline: Pipeline) -> str:
        """Return the name that messages show, and under which the warehouse tracks this destination's changes."""
        return f"{self.destination}:{self.connection or self.path}/{self.get_dataset(pipeline)}"
