-- One row per column of a table, or none if the table does not exist.
select attname as name, atttypid = 'text'::regtype as is_text
from pg_attribute
where attrelid = to_regclass(quote_ident(%(table_name)s)) and attnum > 0 and not attisdropped;
