-- One row per existing table or view of the schema among the names.
select
    relname::text as name,
    obj_description(pg_class.oid, 'pg_class') as description,
    redshift_day_column(pg_class.oid) as date_column,
    (
        select json_agg(
            json_build_array(attname, format_type(atttypid, atttypmod), col_description(attrelid, attnum))
            order by attnum
        )
        from pg_attribute
        where attrelid = pg_class.oid and attnum > 0 and not attisdropped
    ) as columns,
    relkind = 'v' as is_view,
    array(
        select distinct source.relname::text
        from pg_rewrite
        join pg_depend on classid = 'pg_rewrite'::regclass and objid = pg_rewrite.oid
        join pg_class as source on refclassid = 'pg_class'::regclass and source.oid = refobjid
        where ev_class = pg_class.oid and source.oid <> pg_class.oid
        order by 1
    ) as sources
from pg_class
where relname = any(%(names)s::name[])
    and relnamespace = quote_ident(current_schema())::regnamespace
    and relkind in ('r', 'p', 'v')
order by name;
