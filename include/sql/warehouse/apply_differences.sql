-- One row: the number of changed rows. One join finds the rows to delete, update and insert; equal rows are not written.
with differences as materialized (
    select stored.__row as __stored_row, incoming.__row is not null as __is_incoming, {incoming_columns}
    from (select ctid as __row, {columns} from {table} as stored where {row_condition}) as stored
    full join (select ctid as __row, * from pg_temp.incoming as stored where {row_condition}) as incoming on {keys_match}
    where stored.__row is null or incoming.__row is null {or_values_differ}
),
deleted_rows as (
    delete from {table}
    where ctid = any(array(select __stored_row from differences where not __is_incoming))
    returning 1
),
updated_rows as (
    update {table} as stored
    set {assignments} loaded_at = now()
    from differences
    where stored.ctid = __stored_row and __is_incoming and {row_condition}
    returning 1
),
inserted_rows as (
    -- A conflicting row does not match the row filter (an imported row, for example), so it is retained.
    insert into {table} ({columns})
    select {columns} from differences where __stored_row is null
    on conflict do nothing
    returning 1
)
select (select count(*) from deleted_rows) + (select count(*) from updated_rows) + (select count(*) from inserted_rows);
