-- One row per table or view in the schema.
select table_name from information_schema.tables where table_schema = %s;
