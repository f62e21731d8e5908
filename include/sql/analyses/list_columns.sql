-- Grain: one row per column that this user may read.
select column_name as name from information_schema.columns where table_schema = %(schema)s and table_name = %(table)s
