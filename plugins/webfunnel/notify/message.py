"""A run's report as an email, in HTML and in text."""

from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from webfunnel.funnel.metrics import INDEPENDENT_STEPS_NOTE, StepMetrics, compute_ratio, describe_visitors
from webfunnel.funnel.summary import FunnelSummary
from webfunnel.notify.report import RunReport


def compose_email(report: RunReport, sender: str, recipients: Sequence[str]) -> EmailMessage:
    """Return the report as a multipart email."""
    message = EmailMessage()
    message["Subject"] = _sanitize_header(report.subject)
    message["From"] = sender
    message["To"] = ", ".join(recipients)
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=parseaddr(sender)[1].rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(_render_template("email.txt.jinja", report=report), cte="quoted-printable")
    message.add_alternative(_render_template("email.html.jinja", report=report), subtype="html", cte="quoted-printable")
    return message


def build_template_values(report: RunReport) -> dict[str, object]:
    """Return what a notifier's templates read as `webfunnel`."""
    return {
        "subject": " ".join(report.subject.split()),
        "text": _render_template("email.txt.jinja", report=report),
        "html": _render_template("email.html.jinja", report=report),
        "findings": [line.text for line in report.finding_lines],
        "failed": report.needs_attention,
        "run_url": report.run_url,
    }


def format_funnels(funnels: Sequence[FunnelSummary]) -> str:
    """Return the funnels as a text table with bars."""
    return _render_template("funnels.txt.jinja", funnels=funnels)


def _sanitize_header(text: str) -> str:
    # The email package decodes "=?utf-8?...?=" in a header, which could reintroduce a line break.
    return " ".join(text.replace("=?", "= ?").split())


def _format_flags(step: StepMetrics) -> str:
    """Return the flags of a step's value and of the one a week earlier. The day's heading says if it is provisional."""
    flags = [flag for flag in step.current.quality_flags if flag != "provisional"]
    flags += [f"vs {flag}" for flag in change.quality_flags] if (change := step.changes[-1]) else []
    return ", ".join(flags).replace("_", " ")


def _render_template(template: str, **values: object) -> str:
    return _create_environment().get_template(template).render(**values)


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("webfunnel.notify"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"INDEPENDENT_STEPS_NOTE": INDEPENDENT_STEPS_NOTE, "compute_ratio": compute_ratio}
    environment.filters |= {
        "count": lambda number: "no data" if number is None else f"{number:,}",
        "percent": lambda share: "" if share is None else f"{share:.1%}",
        "change": lambda change: f"{change.rate:+.1%}" if change else "",
        "flags": _format_flags,
        "metric_note": lambda funnels: describe_visitors(day.metrics for funnel in funnels for day in funnel.days),
        "weekday": lambda day: f"{day:%A} {day.day} {day:%B %Y}",
    }
    return environment
