-- One row per relation: its owner id, its last publication to the destination, and the changes since.
with changes as (select * from redshift_due where %(destination)s <> all(published_to))
select
    name,
    -- A table that was dropped and recreated has no triggers.
    (
        select count(*) = 4 from pg_trigger
        where tgrelid = to_regclass(quote_ident(name)) and tgfoid = 'note_redshift_due'::regproc and tgenabled <> 'D'
    ) as is_tracked,
    owner,
    version,
    published_at,
    array(select change_id from changes where table_name = name) as change_ids,
    exists (select from changes where table_name = name and days is null) as is_whole_table,
    array(select distinct unnest(days) from changes where table_name = name order by 1) as days
from unnest(%(names)s::text[]) as name
left join redshift_tables on table_name = name and destination = %(destination)s;
