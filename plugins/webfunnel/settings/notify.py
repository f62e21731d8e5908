"""The `notify` section of the settings."""

from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from webfunnel.settings.validation import Section
from webfunnel.settings.values import CONNECTION_ID_HINT, Address, Addresses

_ADDRESSES_HINT = "List plain addresses, such as [data@example.com]."
_CLASS_HINT = "Give the import path of an Airflow BaseNotifier, such as my_package.notifiers.TeamsNotifier."


class ChannelSettings(Section):
    shorthand_key: ClassVar[str]
    when: Literal["always", "failure"] = Field("always", description="Use always, or failure.")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, values: Any) -> Any:
        """A string is the value of `shorthand_key`."""
        return {cls.shorthand_key: values} if isinstance(values, str) else values


class SlackSettings(ChannelSettings):
    shorthand_key = "connection"
    # Rejects a pasted webhook URL, which errors would quote.
    connection: str = Field(pattern=r"^[^=@?{/]+$", description=CONNECTION_ID_HINT)


class NotifierSettings(ChannelSettings):
    shorthand_key = "class"
    class_path: str = Field(alias="class", pattern=r"^\w+(\.\w+)*[.:]\w+$", description=_CLASS_HINT)
    arguments: dict[str, Any] = Field({}, description="Give the class's keyword arguments as `name: value` lines.")


class Notify(Section):
    to: Addresses = Field((), description=_ADDRESSES_HINT)
    on_success: Addresses | None = Field(None, description=_ADDRESSES_HINT)
    on_failure: Addresses | None = Field(None, description=_ADDRESSES_HINT)
    sender: Address | None = Field(None, description="Give one plain address.")
    slack: SlackSettings | None = Field(None, description="Give the id of a Slack Incoming Webhook connection.")
    notifiers: tuple[NotifierSettings, ...] = Field((), description="List the notifiers, each starting with a dash.")

    def get_recipients(self, *, failed: bool) -> tuple[str, ...]:
        """Return the addresses that get the email of a failed or a successful run."""
        override = self.on_failure if failed else self.on_success
        return self.to if override is None else override
