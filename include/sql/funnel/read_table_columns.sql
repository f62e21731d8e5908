-- One row per column of a table or view. A domain is reported as its base type.
select
    attname::text as name,
    coalesce(nullif(typbasetype, 0), atttypid)::regtype::text as type,
    has_schema_privilege(relnamespace, 'usage') and has_column_privilege(attrelid, attnum, 'select') as readable
from pg_attribute
join pg_type on pg_type.oid = atttypid
join pg_class on pg_class.oid = attrelid
join pg_namespace on pg_namespace.oid = relnamespace
where nspname::text = %(schema)s and relname::text = %(name)s and relkind in ('r', 'p', 'v', 'm', 'f')
    and attnum > 0 and not attisdropped
order by attnum;
