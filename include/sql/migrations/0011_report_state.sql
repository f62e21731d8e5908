-- A btree entry holds about 2,700 bytes, which a row's dimensions can exceed, so the key has their digest.
alter table ga4_other_rows drop constraint ga4_other_rows_pkey;
create unique index ga4_other_rows_key on ga4_other_rows (
    report, property_id, date_range, first_day, sha256(replace(dimensions::text, chr(92), chr(92) || chr(92))::bytea)
);
-- Without a primary key, logical replication needs this to publish updates and deletes.
alter table ga4_other_rows replica identity full;

create table ga4_report_state (
    table_name text not null,
    property_id bigint not null,
    currency text,
    exact_ranges text[] not null default '{}',
    primary key (table_name, property_id)
);
comment on table ga4_report_state is 'One row per report and property: the load state that is not kept per date.';
comment on column ga4_report_state.currency is 'The only currency that loads may write.';
comment on column ga4_report_state.exact_ranges is 'The ranges of a snapshot whose stored rows are exact and final.';
