"""Read a saved analysis's rows, and convert them to the tables and charts of its template."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

from webfunnel.dates import DateRange
from webfunnel.funnel.metrics import compute_ratio
from webfunnel.ui.charts import MAX_LINES, Chart, build_line, build_line_chart, format_label
from webfunnel.warehouse.db import Warehouse

MAX_TABLE_ROWS = 50
MAX_NODES_PER_DEPTH = 8
SEGMENT_MEASURES = ("users", "events", "sum", "transactions", "sessions", "engaged_sessions")
OTHER = "(other)"
DROP_OFF = "(dropped off)"
NO_EARLIER_EVENT = "(no earlier event)"


def get_stored_option(analysis: Any, name: str) -> Any:
    """Return an option of the definition that was stored with the analysis's result, or None."""
    return json.loads(analysis.definition or "{}").get(name)


def list_filled_columns(rows: Sequence[Any], names: Sequence[str]) -> list[str]:
    """Return those of `names` in which any row has a value."""
    return [name for name in names if any(getattr(row, name, None) is not None for row in rows)]


def read_funnel_data(db: Warehouse, analysis: Any) -> dict[str, object]:
    """Return the template data of a stored ordered funnel."""
    rows = db.execute_file("ui/analysis_funnel", analysis=analysis.analysis).fetchall()
    histogram = db.execute_file("ui/analysis_histogram", analysis=analysis.analysis).fetchall()
    return {"histogram": histogram} | build_funnel_data(
        rows, get_stored_option(analysis, "per") or "day", is_unordered=get_stored_option(analysis, "order") == "any"
    )


def build_funnel_data(rows: Sequence[Any], per: str = "day", *, is_unordered: bool = False) -> dict[str, object]:
    """Return a funnel's steps, its breakdown, and the chart of its conversion by day, week or month of entry."""
    groups: dict[tuple[date | None, str | None], dict[int, Any]] = defaultdict(dict)
    for row in rows:
        groups[row.entry_date, row.breakdown][row.step] = row
    steps = list(groups.pop((None, None), {}).values())
    if not steps:
        return {"steps": []}

    def list_user_counts(group: dict[int, Any]) -> list[int]:
        return [group[step.step].users if step.step in group else 0 for step in steps]

    def is_window_open(group: dict[int, Any]) -> bool:
        return any(row.window_open for row in group.values())

    breakdown = [
        (value, list_user_counts(group), is_window_open(group)) for (day, value), group in groups.items() if day is None
    ]
    breakdown.sort(key=lambda row: -row[1][0])
    groups_by_date = {day: group for (day, value), group in groups.items() if day and value is None}
    entry_days = list(DateRange.from_dates(groups_by_date) or ()) if per == "day" else sorted(groups_by_date)
    daily_counts = [list_user_counts(groups_by_date.get(day, {})) for day in entry_days]
    notes = ["window open" if is_window_open(groups_by_date.get(day, {})) else "" for day in entry_days]
    lines = [
        build_line(step.name, index, (compute_ratio(counts[index], counts[0]) for counts in daily_counts), notes)
        for index, step in enumerate(steps[:MAX_LINES])
        if index
    ]
    return {
        "steps": steps,
        "per": per,
        "is_unordered": is_unordered,
        "breakdown": breakdown[:MAX_TABLE_ROWS],
        "breakdown_count": len(breakdown),
        "chart": build_line_chart(entry_days, lines, percent=True) if groups_by_date and lines else None,
    }


def read_segment_data(db: Warehouse, analysis: Any) -> dict[str, object]:
    """Return the template data of a stored segment, for the values with the most events."""
    rows = db.execute_file("ui/analysis_segment", analysis=analysis.analysis, limit=MAX_LINES).fetchall()
    export_days = db.execute_file("ui/export_days") if analysis.provisional else ()
    return build_segment_data(rows, [row.date for row in export_days if row.provisional])


def build_segment_data(rows: Sequence[Any], provisional_dates: Sequence[date]) -> dict[str, object]:
    """Return a chart per period for each measure that the rows have."""
    charts, measures = {}, list_filled_columns(rows, SEGMENT_MEASURES)
    for period in dict.fromkeys(row.period for row in rows):
        series: dict[str | None, dict[date, Any]] = defaultdict(dict)
        for row in rows:
            if row.period == period:
                series[row.value][row.date] = row
        dates = sorted({day for rows_by_date in series.values() for day in rows_by_date})
        # A date without any row is a gap in the lines, because it may be missing from the export.
        axis = list(DateRange(dates[0], dates[-1])) if period == "day" else dates
        dates_with_rows = set(dates)
        provisional_points = {
            bisect_right(axis, day) for day in provisional_dates if period != "day" or day <= axis[-1]
        }
        notes = ["provisional" if number in provisional_points else "" for number, _ in enumerate(axis, 1)]
        for measure in measures:
            lines = [
                build_line(
                    "All" if value is None else value or "(empty)",
                    colour_index,
                    (getattr(rows_by_date.get(day), measure, 0) if day in dates_with_rows else None for day in axis),
                    notes,
                )
                for colour_index, (value, rows_by_date) in enumerate(series.items())
            ]
            charts[f"{measure.replace('_', ' ').capitalize()} by {period}"] = build_line_chart(axis, lines)
    return {"charts": charts, "value_count": rows[0].value_count if rows else 0, "max_values": MAX_LINES}


def read_top_value_data(db: Warehouse, analysis: Any) -> dict[str, object]:
    """Return the template data of stored top values."""
    rows = db.execute_file("ui/analysis_top", analysis=analysis.analysis, limit=MAX_TABLE_ROWS + 1).fetchall()
    return build_top_value_data(rows)


def build_top_value_data(rows: Sequence[Any]) -> dict[str, object]:
    """Return the most frequent values, and whether there are more."""
    return {"values": rows[:MAX_TABLE_ROWS], "has_more": len(rows) > MAX_TABLE_ROWS}


def read_attribution_data(db: Warehouse, analysis: Any) -> dict[str, object]:
    """Return the models, and the row of each model for the values with the most conversions."""
    rows_by_value: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in db.execute_file("ui/analysis_attribution", analysis=analysis.analysis):
        rows_by_value[row.value][row.model] = row
    return {
        "models": sorted({model for rows in rows_by_value.values() for model in rows}),
        "credits": list(rows_by_value.items())[:MAX_TABLE_ROWS],
        "value_count": len(rows_by_value),
    }


def read_flow_data(db: Warehouse, analysis: Any) -> dict[str, object]:
    """Return the template data of a stored flow."""
    paths = db.execute_file("ui/analysis_flows", analysis=analysis.analysis).fetchall()
    return build_flow_data(paths, is_backward=get_stored_option(analysis, "last") is not None)


def build_flow_data(paths: Sequence[Any], *, is_backward: bool = False) -> dict[str, object]:
    """Return the first of `paths`, which are ordered by descending users, and their Sankey diagram."""
    multi_step_paths = [path for path in paths if len(path.steps) > 1]
    return {
        "start_user_count": sum(path.users for path in paths if len(path.steps) == 1),
        "paths": multi_step_paths[:MAX_TABLE_ROWS],
        "path_count": len(multi_step_paths),
        "is_backward": is_backward,
        "chart": _build_sankey_chart(paths, NO_EARLIER_EVENT if is_backward else DROP_OFF)
        if multi_step_paths
        else None,
    }


def _build_sankey_chart(paths: Sequence[Any], end_label: str) -> Chart:
    """Paths that reach one name at one depth share a node. Each user has one path, so counts can be summed."""
    users_by_depth: dict[int, Counter[str]] = defaultdict(Counter)
    for path in paths:
        users_by_depth[len(path.steps)][path.steps[-1]] += path.users
    visible_nodes = {
        (depth, name) for depth, names in users_by_depth.items() for name, _ in names.most_common(MAX_NODES_PER_DEPTH)
    }

    def get_node(steps: Sequence[str]) -> tuple[int, str]:
        return (len(steps), steps[-1] if (len(steps), steps[-1]) in visible_nodes else OTHER)

    nodes: Counter[tuple[int, str]] = Counter()
    links: Counter[tuple[tuple[int, str], tuple[int, str]]] = Counter()
    for path in paths:
        nodes[get_node(path.steps)] += path.users
        if len(path.steps) > 1:
            links[get_node(path.steps[:-1]), get_node(path.steps)] += path.users
    colour_indexes = {
        name: index for index, name in enumerate(dict.fromkeys(name for _, name in nodes if name != OTHER))
    }
    for steps, user_count in _count_drop_offs(paths).items():
        nodes[len(steps) + 1, end_label] += user_count
        links[get_node(steps), (len(steps) + 1, end_label)] += user_count
    node_indexes = {node: index for index, node in enumerate(nodes)}
    return {
        "kind": "sankey",
        "nodes": [
            {"name": format_label(name), "users": users, "colour": colour_indexes.get(name)}
            for (_, name), users in nodes.items()
        ],
        "links": [[node_indexes[source], node_indexes[target], users] for (source, target), users in links.items()],
    }


def _count_drop_offs(paths: Sequence[Any]) -> Counter[tuple[str, ...]]:
    """Return the users who went no further, by path. That is unknown at the last depth and after a merged branch."""
    max_depth = max(len(path.steps) for path in paths)
    users = Counter(
        {tuple(path.steps): path.users for path in paths if len(path.steps) < max_depth and path.steps[-1] != OTHER}
    )
    for path in paths:
        users[tuple(path.steps[:-1])] -= path.users
    return +users
