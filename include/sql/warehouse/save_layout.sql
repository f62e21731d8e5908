-- Upserts the layout that the table now has.
insert into {layouts} (table_name, layout) values ({name}, {layout})
on conflict (table_name) do update set layout = excluded.layout;
