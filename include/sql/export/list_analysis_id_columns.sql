-- Grain: one row per column of a saved analyses' table that can hold a user's id.
select table_name::text, column_name::text
from information_schema.columns
join information_schema.tables using (table_schema, table_name)
where table_schema = current_schema() and table_type = 'BASE TABLE' and table_name like 'analysis\_%%'
    and column_name in ('user_key', 'value', 'breakdown') and data_type = 'text'
order by 1, 2
