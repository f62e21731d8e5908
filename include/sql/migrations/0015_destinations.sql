-- Change tracking for several destinations. The tables keep their public names, and existing rows are Redshift's.

-- A writer still adds one row per change, however many destinations there are.
alter table redshift_due add column published_to text[] not null default '{}';
comment on table redshift_due is 'One row per change that a destination lacks. Null days mean the whole table.';
comment on column redshift_due.published_to is 'The destinations that already have the change.';

alter table redshift_tables
    add column destination text not null default 'redshift',
    drop constraint redshift_tables_pkey,
    add primary key (table_name, destination);
comment on table redshift_tables is 'One row per destination and relation that is published to it.';
comment on column redshift_tables.version is 'Identifies the last publication. Null makes the whole table pending.';
