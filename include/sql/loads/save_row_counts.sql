-- Stores the row count of each listed date that has a load state.
update load_ledger as state
set row_count = counts.row_count
from unnest(%(dates)s::date[], %(row_counts)s::bigint[]) as counts (date, row_count)
where state.kind = %(kind)s and state.item = %(item)s and state.date = counts.date
    and state.row_count is distinct from counts.row_count;
