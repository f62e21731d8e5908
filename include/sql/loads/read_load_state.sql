-- One row per group of dates with equal entries, which is usually far fewer than one per date.
select definition, fetched_at, outcome, doubts, row_count, array_agg(date) as dates
from load_ledger
where kind = %(kind)s and item = %(item)s
group by definition, fetched_at, outcome, doubts, row_count;
