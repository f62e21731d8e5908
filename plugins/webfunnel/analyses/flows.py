"""The tree of paths that users take after an event, or before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from webfunnel.analyses.breakdowns import OTHER_LABEL
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.query_builder import ORDER_COLUMNS, QueryBuilder
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import EventSelector, Flows

# For each value of `by`: the field that labels a node, and the predicate of the events that are nodes.
_NODE_KINDS = {
    "event": ("eventName", "true"),
    "page": ("pagePath", "event_name = 'page_view'"),
    "screen": ("coalesce(unifiedScreenName, screenClass)", "event_name in ('screen_view', 'page_view')"),
}
# DuckDB cannot spill the path aggregation to disk. Above this number of path events, the users are partitioned.
MAX_PATH_EVENTS_IN_MEMORY = 5_000_000


@dataclass
class _Node:
    user_count: int = 0
    children: dict[str, "_Node"] = field(default_factory=dict)

    def add_path(self, labels: Iterable[str], user_count: int) -> None:
        node = self
        for label in labels:
            node = node.children.setdefault(label, _Node())
            node.user_count += user_count


def compute_flows(source: StoredEvents, spec: Flows) -> AnalysisResult:
    """Return one row per path prefix, with its number of users, in depth-first order."""
    builder = QueryBuilder(source, spec, ORDER_COLUMNS)
    is_start = str(builder.compile_selectors([_build_start_selector(spec.first or spec.last or "")]))
    label, is_candidate = _NODE_KINDS[spec.by]
    variables = {
        "label": builder.compile_breakdown(label),
        "is_start": is_start,
        "is_included": f"({is_candidate} and not {builder.compile_selectors(spec.ignore) or 'false'})",
        "collapse": spec.collapse,
        "depth": spec.depth,
        "is_backward": spec.last is not None,
    }
    [(path_count, events_without_user)] = builder.engine.fetch_rows(
        builder.render_query("flow_starts", is_start=is_start)
    )
    root = _Node()
    for partition in builder.partition_users(1 + path_count * spec.depth // MAX_PATH_EVENTS_IN_MEMORY):
        query = builder.render_query("flows", user_partition=partition, **variables)
        for *labels, user_count in builder.engine.fetch_rows(query):
            root.add_path(takewhile(lambda label: label is not None, labels), user_count)
    columns = {"path": "string", "depth": "int64", "users": "int64"}
    separator = " > " if spec.last is None else " < "
    rows = [{"path": separator.join(row["steps"]), **row} for row in _iter_rows(root, (), spec.branches)]
    return builder.build_result(columns, rows, events_without_user)


def _build_start_selector(first: EventSelector) -> EventSelector:
    """Expand `/path` to a filter for the views of that page."""
    if isinstance(first, str) and first.startswith("/"):
        return {"and": [{"field": "eventName", "equals": "page_view"}, {"field": "pagePath", "equals": first}]}
    return first


def _iter_rows(node: _Node, path: Sequence[str], max_branches: int | None) -> Iterator[dict[str, Any]]:
    """Yield the descendants of `node` depth first, with siblings in descending order of users."""
    branches = sorted(node.children.items(), key=lambda branch: (-branch[1].user_count, branch[0]))
    if max_branches and len(branches) > max_branches:
        other_user_count = sum(child.user_count for _, child in branches[max_branches:])
        branches[max_branches:] = [(OTHER_LABEL, _Node(other_user_count))]
    for label, child in branches:
        steps = [*path, label]
        yield {"steps": steps, "depth": len(steps), "users": child.user_count}
        yield from _iter_rows(child, steps, max_branches)
