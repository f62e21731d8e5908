-- The state that lets a saved daily segment recompute only the dates that have changed.

create table analysis_segment_dates (
    analysis text not null references analyses on delete cascade,
    date date not null,
    version text not null,
    row_count bigint not null,
    events_without_user bigint not null,
    flags text[] not null,
    primary key (analysis, date)
);
comment on table analysis_segment_dates is 'One row per date of a daily segment: what its rows were computed from.';
