-- What the export needs to detect partial shards and lost partitions, to erase users, and to copy query results.

alter table export_days
    add column store_format integer not null default 1,
    add column source_complete boolean not null default false,
    add column rejected_version text;
comment on column export_days.store_format is 'Dates of format 1 have no items, revenue in USD, app fields or engagement.';
comment on column export_days.source_complete is 'The source table could not have been a partial copy.';
comment on column export_days.rejected_version is 'A smaller version of the source table that did not replace the date.';

alter table export_follow_ups
    add column store_table text,
    add column row_count bigint;
update export_follow_ups set store_table = name where name <> '(asset event)';
comment on column export_follow_ups.store_table is 'The table of the event store that the step writes, if any.';
comment on column export_follow_ups.row_count is 'The rows that the step wrote. Null until they are first counted.';

create table export_suppressions (
    id_hash text primary key,
    erased_at timestamptz not null default now()
);
comment on table export_suppressions is 'One row per erased id, as the SHA-256 of its kind, a colon and the id. Loads omit their events.';

create table export_layouts (
    table_name text primary key,
    layout jsonb not null
);
comment on table export_layouts is 'The columns of each warehouse table that holds the results of a post-load query.';
