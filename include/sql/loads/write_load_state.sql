-- Upserts one row per fetched date.
insert into load_ledger (kind, item, date, definition, fetched_at, outcome, doubts)
select %(kind)s, %(item)s, date, definition, fetched_at, outcome, doubts
from jsonb_to_recordset(%(entries)s)
    as entries (date date, definition text, fetched_at timestamptz, outcome text, doubts text[])
on conflict (kind, item, date) do update
set definition = excluded.definition,
    fetched_at = excluded.fetched_at,
    outcome = excluded.outcome,
    doubts = excluded.doubts;
