-- Deletes the changes that every current destination has. A removed destination gets whole tables if it returns.
with removed_destinations as (
    update redshift_tables set version = null where destination <> all(%(destinations)s) and version is not null
)
delete from redshift_due as changes
where not exists (
    select from redshift_tables as tables
    where tables.table_name = changes.table_name
        and tables.destination = any(%(destinations)s)
        and tables.destination <> all(changes.published_to)
);
