-- A table has the same owner id in every destination, so an entry can be renamed in the settings.
insert into redshift_tables (table_name, destination, owner)
select name, %(destination)s, coalesce(min(registered.owner), gen_random_uuid()::text)
from unnest(%(names)s::text[]) as name
left join redshift_tables as registered on registered.table_name = name
group by name
on conflict do nothing;
