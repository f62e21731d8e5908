-- One row: how many daily values were added and replaced. Each becomes an imported row.
with written as (
    insert into funnel_step_visitors as stored (funnel_step_id, date, visitors)
    select * from unnest(%(step_ids)s::bigint[], %(days)s::date[], %(visitors)s::bigint[])
    on conflict (funnel_step_id, date) do update
    set visitors = excluded.visitors,
        (metric, provisional, doubts, imported, definition, superseded, loaded_at)
            = (default, default, default, default, default, default, default)
    where not stored.imported or stored.visitors <> excluded.visitors
    returning xmax = 0 as is_new
)
select count(*) filter (where is_new) as added, count(*) filter (where not is_new) as replaced
from written;
