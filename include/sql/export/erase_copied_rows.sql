-- Deletes the rows of suppressed ids from a query's warehouse table. An id column that the table lacks is null.
delete from {table}
where exists (
    select
    from unnest(array[
        'user_pseudo_id:' || {user_pseudo_id}::text,
        'user_id:' || {user_id}::text,
        case when coalesce({user_id}::text, '') = '' then 'device:' || {user_pseudo_id}::text end
    ]) as ids (kind_and_id)
    join export_suppressions on id_hash = encode(sha256(convert_to(kind_and_id, 'UTF8')), 'hex')
)
