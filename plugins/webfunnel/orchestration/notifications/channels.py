"""The channels that get a run's report: email, Slack and Airflow's notifiers. Each imports its client lazily."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from airflow.sdk import Context

from webfunnel.loads.source import CheckResult, run_check
from webfunnel.notify.report import RunReport
from webfunnel.orchestration.notifications.idempotency import IdempotencyGuard
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.settings.notify import ChannelSettings, NotifierSettings, SlackSettings

Outcome = Literal["success", "failure"]
log = logging.getLogger(__name__)


class Channel(Protocol):
    """A destination of reports. Each has its own delivery state, so that one's failure does not affect another."""

    @property
    def name(self) -> str:
        """As `webfunnel check` prints it."""

    @property
    def key_suffix(self) -> str:
        """Ends the keys of the Airflow Variables that hold the channel's state."""

    def send_report(
        self, context: Context, report: RunReport, outcomes: Collection[Outcome], guard: IdempotencyGuard
    ) -> Problem | None:
        """Send `report` to those who subscribe to one of `outcomes`. Return an error if only some of them got it."""

    def check_configuration(self) -> tuple[str, bool]:
        """Test the channel without sending a report. Return a description, and whether that is a warning."""


@dataclass(frozen=True)
class EmailChannel:
    """The addresses under `notify`."""

    settings: Settings
    name: str = "Email"
    key_suffix: str = ""

    def send_report(
        self, context: Context, report: RunReport, outcomes: Collection[Outcome], guard: IdempotencyGuard
    ) -> Problem | None:
        from webfunnel.notify.message import compose_email
        from webfunnel.orchestration.hooks.smtp import build_recipients_error, open_smtp_session

        notify = self.settings.notify
        recipients = [address for outcome in outcomes for address in notify.get_recipients(failed=outcome == "failure")]
        if not recipients:
            log.info("No recipients are set under `notify`. %s", report.subject)
            return None
        with open_smtp_session(self.settings) as (server, sender):
            message = compose_email(report, sender, list(dict.fromkeys(recipients)))
            with guard.record_attempt("The mail server"):
                rejections = server.send_message(message)
        return build_recipients_error(rejections) if rejections else None

    def check_configuration(self) -> tuple[str, bool]:
        from webfunnel.orchestration.hooks.smtp import check_smtp

        return check_smtp(self.settings)


@dataclass(frozen=True)
class SlackChannel:
    """The webhook of `notify.slack`."""

    settings: SlackSettings
    name: str = "Slack"
    key_suffix: str = ".slack"

    def send_report(
        self, context: Context, report: RunReport, outcomes: Collection[Outcome], guard: IdempotencyGuard
    ) -> None:
        if not _is_subscribed(self.settings, outcomes):
            return
        from webfunnel.notify.slack import compose_slack_message
        from webfunnel.orchestration.hooks.slack import SlackWebhook

        webhook = SlackWebhook(self.settings.connection)
        payload = compose_slack_message(replace(report, message_noun="message"))
        with guard.record_attempt(self.name):
            webhook.post_message(payload)

    def check_configuration(self) -> tuple[str, bool]:
        from webfunnel.orchestration.hooks.slack import SlackWebhook

        return SlackWebhook(self.settings.connection).check_configuration()


@dataclass(frozen=True)
class NotifierChannel:
    """One entry of `notify.notifiers`."""

    settings: NotifierSettings
    name: str
    key_suffix: str

    def send_report(
        self, context: Context, report: RunReport, outcomes: Collection[Outcome], guard: IdempotencyGuard
    ) -> None:
        if not _is_subscribed(self.settings, outcomes):
            return
        from webfunnel.notify.message import build_template_values
        from webfunnel.orchestration.hooks.notifiers import call_notifier, create_notifier

        notifier = create_notifier(self.settings)
        values = build_template_values(replace(report, message_noun="message"))
        with guard.record_attempt(self.name):
            call_notifier(notifier, {**context, "webfunnel": values})

    def check_configuration(self) -> tuple[str, bool]:
        from webfunnel.orchestration.hooks.notifiers import create_notifier

        create_notifier(self.settings)
        return "it accepts its arguments; it was not called", False


def list_channels(settings: Settings) -> list[Channel]:
    """Return the configured channels. Email is omitted if it has no recipients and there is another channel."""
    notify = settings.notify
    channels: list[Channel] = [SlackChannel(notify.slack)] if notify.slack else []
    counts_by_class: Counter[str] = Counter()
    for notifier in notify.notifiers:
        class_name = notifier.class_path.replace(":", ".").rpartition(".")[2]
        counts_by_class[class_name] += 1
        name = class_name + (f"#{number}" if (number := counts_by_class[class_name]) > 1 else "")
        channels.append(NotifierChannel(notifier, f"Notifier {name}", f".{name.replace('#', '.')}"))
    has_recipients = notify.get_recipients(failed=True) or notify.get_recipients(failed=False)
    return [EmailChannel(settings), *channels] if has_recipients or not channels else channels


def check_channels(settings: Settings) -> Iterator[CheckResult]:
    """Yield the result of each channel's check."""
    for channel in list_channels(settings):
        yield run_check(channel.name, channel.check_configuration)


def _is_subscribed(settings: ChannelSettings, outcomes: Collection[Outcome]) -> bool:
    return settings.when == "always" or "failure" in outcomes
