insert into export_follow_ups (name, date, version, store_table, row_count)
values (%(name)s, %(date)s, %(version)s, %(table)s, %(row_count)s)
on conflict (name, date) do update
set (version, store_table, row_count, loaded_at) = (excluded.version, excluded.store_table, excluded.row_count, now())
