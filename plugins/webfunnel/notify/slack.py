"""A run's report as a Slack message, in Block Kit."""

from collections.abc import Iterator
from html import escape
from typing import Any

from webfunnel.formatting import abbreviate_names
from webfunnel.notify.message import format_funnels
from webfunnel.notify.report import RunReport

# Slack rejects a message that exceeds one of its limits.
MAX_HEADER_LENGTH = 150
MAX_SECTION_LENGTH = 2_900
MAX_SECTION_COUNT = 45
MAX_TOTAL_LENGTH = 11_000

Block = dict[str, Any]


def compose_slack_message(report: RunReport) -> dict[str, Any]:
    """Return the payload for an incoming webhook. Sections beyond Slack's limits are omitted, last first."""
    blocks: list[Block] = [{"type": "header", "text": _build_plain_text(report.subject, MAX_HEADER_LENGTH)}]
    total_length = 0
    for index, text in enumerate(_iter_section_texts(report)):
        total_length += len(text["text"])
        if index == MAX_SECTION_COUNT or total_length > MAX_TOTAL_LENGTH:
            blocks.append(
                {"type": "section", "text": _build_plain_text("The rest is too long for Slack: see the links.")}
            )
            break
        blocks.append({"type": "section", "text": text})
    links = {"The run in Airflow": report.run_url, "Which days are loaded": report.health_url}
    if report.funnels:
        links["Funnels"] = report.build_funnel_url(report.funnels[0].name, report.funnels[0].days[0].day)
    link_text = " · ".join(f"<{_escape(url)}|{label}>" for label, url in links.items())
    blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": link_text, "verbatim": True}]})
    return {
        "text": _escape(report.subject, MAX_SECTION_LENGTH),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": blocks,
    }


def _iter_section_texts(report: RunReport) -> Iterator[Block]:
    """Yield the text objects, most important first."""
    paragraphs = [
        *(line.text for line in report.finding_lines),
        *(
            f"Failed: {abbreviate_names([task.name for task in tasks])}\nWhy: {error.cause}\nWhat to do: {error.hint}"
            for error, tasks in report.errors
        ),
        *(
            "\n".join([f"Not sent earlier: {message.headline}", *message.reasons, message.run_url])
            for message in report.undelivered_emails
        ),
        *(f"Warning: {names}: {warning}" for names, warning in report.warnings),
        *report.notes,
        "" if report.results or report.needs_attention else report.empty_message,
    ]
    yield from map(_build_plain_text, filter(None, paragraphs))
    yield from _build_code_blocks(format_funnels(report.funnels))
    date_lines = [f"{line.label}: {line.dates} ({line.item_names})" for line in report.date_lines]
    yield from (_build_plain_text("\n".join(lines)) for lines in (report.table_summaries, date_lines) if lines)


def _build_code_blocks(text: str) -> list[Block]:
    """Return `text` in a monospaced font, split between lines into sections."""
    chunks: list[str] = []
    # A backtick cannot be escaped, and three would end the block.
    for line in text.replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}").strip().splitlines():
        escaped_line = _escape(line, MAX_SECTION_LENGTH) + "\n"
        if not chunks or len(chunks[-1]) + len(escaped_line) > MAX_SECTION_LENGTH:
            chunks.append("")
        chunks[-1] += escaped_line
    return [{"type": "mrkdwn", "text": f"```\n{chunk}```", "verbatim": True} for chunk in chunks]


def _build_plain_text(text: str, max_length: int = MAX_SECTION_LENGTH) -> Block:
    return {"type": "plain_text", "text": _escape(text, max_length), "emoji": False}


def _escape(text: str, max_length: int = MAX_SECTION_LENGTH) -> str:
    """Return `text` truncated, and without the control characters of mentions and links."""
    escaped = escape(text, quote=False)
    if len(escaped) <= max_length:
        return escaped
    head, ampersand, tail = escaped[: max_length - 1].rpartition("&")
    return (head if ampersand and ";" not in tail else head + ampersand + tail) + "…"
