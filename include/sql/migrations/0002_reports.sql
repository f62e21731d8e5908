-- What each report's table was made for, and the rows that fit none.

create table ga4_report_layouts (
    table_name text primary key,
    layout jsonb not null
);

create table ga4_other_rows (
    report text not null,
    property_id bigint not null,
    date_range text not null,
    first_day date not null,
    dimensions jsonb not null,
    metrics jsonb not null,
    loaded_at timestamptz not null default now(),
    primary key (report, property_id, date_range, first_day, dimensions)
);
comment on table ga4_other_rows is 'Report rows with (other) in place of a date or number, as GA sent them.';
comment on column ga4_other_rows.first_day is 'The start of the period that was asked for; not the row''s own date.';

create view ga4_report_days as
select
    split_part(item, ' ', 1) as table_name,
    split_part(item, ' ', 2)::bigint as property_id,
    date,
    outcome,
    doubts,
    fetched_at
from load_ledger
where kind = 'report';
comment on view ga4_report_days is 'One row per report, property and day: what its latest fetch gave, and any doubt.';

-- Metrics now carry their types. The next run reads the fields again.
update ga4_properties set catalogue = null, catalogue_read_at = null;
