"""The result of an analysis, and its conversions to an Arrow table and to a tree."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from webfunnel.dates import DateRange

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class AnalysisResult:
    """The rows of an analysis, with their date range and data-quality notes."""

    columns: Mapping[str, str]
    """The Arrow type of each output column, by name."""
    rows: Sequence[Mapping[str, Any]]
    """A row can have additional keys, for the warehouse tables and for `to_tree`."""
    days: DateRange | None
    notes: Sequence[str] = ()
    provisional: bool = False
    missing_fields: bool = False
    """Whether it read a field on dates that were stored without that field's column."""

    def to_arrow(self) -> "pa.Table":
        """Return the rows as a table whose schema metadata holds `notes`, `days` and the two flags."""
        import pyarrow as pa  # the import takes longer than most analyses

        metadata = {
            "notes": json.dumps(self.notes),
            "days": str(self.days or ""),
            "provisional": str(self.provisional),
            "missing_fields": str(self.missing_fields),
        }
        types = {
            name: pa.timestamp("us", "UTC") if alias == "timestamp" else alias for name, alias in self.columns.items()
        }
        return pa.Table.from_pylist(self.rows, pa.schema(types.items(), metadata=metadata))

    def to_tree(self) -> list[dict[str, Any]]:
        """Return the root nodes of a flow's depth-first rows. Each node has `name`, `users` and `children`."""
        levels: list[list[dict[str, Any]]] = [[]]
        for row in self.rows:
            node = {"name": row["steps"][-1], "users": row["users"], "children": []}
            levels[row["depth"] - 1].append(node)
            levels[row["depth"] :] = [node["children"]]
        return levels[0]
