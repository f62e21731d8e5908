"""Charts as plain data. `static/charts.js` draws them with Plotly, in the colours of the theme."""

from collections.abc import Iterable, Sequence
from datetime import date
from html import escape
from itertools import groupby
from textwrap import wrap

MAX_LINES = 10
MAX_LABEL_LENGTH = 40

Chart = dict[str, object]


def format_label(text: str) -> str:
    """Return `text` truncated and escaped: Plotly interprets tags and entities, and %{...} in a hover text."""
    truncated = text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"
    return escape(truncated, quote=False).replace("%{", "%&#123;")


def build_line(name: str, colour_index: int, values: Iterable[float | None], notes: Iterable[str]) -> Chart:
    """Return one line of a chart. A point that has a note is drawn hollow, and its tooltip shows the note."""
    return {"name": format_label(name), "colour": colour_index, "values": list(values), "notes": list(notes)}


def add_marks(line: Chart, texts_by_point: Iterable[Sequence[str]]) -> Chart:
    """Return `line` with a mark on each point that has texts, which its tooltip shows."""
    marks = [
        "".join(f"<br>{format_label(part)}" for text in texts for part in wrap(text, MAX_LABEL_LENGTH))
        for texts in texts_by_point
    ]
    return line | {"marks": marks}


def build_line_chart(dates: Sequence[date], lines: Sequence[Chart], *, percent: bool = False) -> Chart:
    """Return a chart of `lines`, each with one value per date."""
    return {"kind": "lines", "dates": [str(day) for day in dates], "lines": lines, "percent": percent}


def build_sparkline(values: Sequence[int | None]) -> tuple[str, str]:
    """Return the SVG paths of a line and its area, in a 100 by 20 box with a baseline of 0. None leaves a gap."""
    max_value, stride = max(filter(None, values), default=1), 100 / max(len(values) - 1, 1)
    stroke = area = ""
    for is_gap, segment in groupby(enumerate(values), lambda point: point[1] is None):
        if not is_gap:
            points = [
                (f"{index * stride:.1f}", f"{20 - 20 * (value or 0) / max_value:.1f}") for index, value in segment
            ]
            path = "M" + "L".join(map(" ".join, points))
            stroke += f"{path}h0"  # so that a single point is visible
            area += f"{path}V20H{points[0][0]}z"
    return stroke, area
