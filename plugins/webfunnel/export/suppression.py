"""The suppression list: hashes of erased ids, whose rows no load may write to the event store."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from webfunnel.engines.engine import Engine, Relation
from webfunnel.warehouse.db import Warehouse

# The kinds of id are inputs of the stored hashes.
USER_PSEUDO_ID, USER_ID = ID_COLUMNS = ("user_pseudo_id", "user_id")
DEVICE = "device"
"""A `user_pseudo_id` that belongs to an erased `user_id`. Only its rows without a `user_id` are erased."""


def hash_id(kind: str, value: str) -> str:
    """Return the entry of the suppression list for an id."""
    return hashlib.sha256(f"{kind}:{value}".encode()).hexdigest()


@dataclass(frozen=True)
class SuppressionFilter:
    """Builds SQL that finds the rows of erased users."""

    engine: Engine
    hashes_table: str | None
    """None if nobody is erased."""

    @staticmethod
    def from_hashes(engine: Engine, hashes: Collection[str]) -> "SuppressionFilter":
        """Return the filter for the results of `hash_id` in `hashes`."""
        return SuppressionFilter(engine, engine.register_values(sorted(hashes)) if hashes else None)

    def applies_to(self, relation: Relation) -> bool:
        """Return whether `relation` may have rows to omit."""
        return self.hashes_table is not None and any(map(relation.has_field, ID_COLUMNS))

    def build_condition(self, relation: Relation) -> str:
        """Return the predicate, which is never null, for the rows of `relation` that belong to an erased user."""
        pseudo_id, user_id = (f"nullif({relation.cast_field(name)}, '')" for name in ID_COLUMNS)
        is_erased_device = f"{user_id} is null and {self.build_id_condition(DEVICE, pseudo_id)}"
        conditions = self.build_id_condition(USER_PSEUDO_ID, pseudo_id), self.build_id_condition(USER_ID, user_id)
        return f"coalesce({' or '.join(conditions)} or ({is_erased_device}), false)"

    def build_id_condition(self, kind: str, id_sql: str) -> str:
        """Return the predicate for an id of `kind` that is on the list."""
        id_hash = self.engine.dialect.sql.hash_text(f"'{kind}:' || {id_sql}")
        return f"{id_hash} in (select value from {self.hashes_table})"

    def omit_rows(self, relation: Relation) -> Relation:
        """Return `relation` without the rows of erased users."""
        if not self.applies_to(relation):
            return relation
        return relation._replace(sql=f"(select * from {relation.sql} where not {self.build_condition(relation)})")

    def count_rows(self, relation: Relation) -> int:
        """Return the number of rows that `omit_rows` omits."""
        if not self.applies_to(relation):
            return 0
        query = f"select count(*) from {relation.sql} where {self.build_condition(relation)}"
        return int(self.engine.fetch_rows(query)[0][0])


def read_suppression_filter(db: Warehouse, engine: Engine) -> SuppressionFilter:
    """Return the filter of the suppression list. An erasure waits until the caller's transaction has ended."""
    return SuppressionFilter.from_hashes(
        engine, [id_hash for (id_hash,) in db.execute_file("export/read_suppressions")]
    )
