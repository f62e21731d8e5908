-- Retention, attribution, sums and the further results of funnels.

alter table analyses
    drop constraint analyses_kind_check,
    add constraint analyses_kind_check check (kind in ('funnel', 'segment', 'top', 'flows', 'retention', 'attribution')),
    add column missing_fields boolean not null default false;
comment on column analyses.missing_fields is 'It read a field on dates that were stored without that field. See notes.';

alter table analysis_funnels
    add column optional boolean,
    add column conversion_low double precision,
    add column conversion_high double precision,
    add column sum double precision;
comment on column analysis_funnels.entry_date is 'The first date of the day, week or month of entry. Null for the whole period.';
comment on column analysis_funnels.optional is 'True if users may skip the step, so the next step converts from the one before it.';
comment on column analysis_funnels.conversion_low is 'With conversion_high, the 95% Wilson interval of the conversion from step 1.';

alter table analysis_segments
    add column sessions bigint,
    add column engaged_sessions bigint,
    add column sum double precision,
    add column transactions bigint;

alter table analysis_top_values add column sum double precision, add column transactions bigint;

create table analysis_funnel_histograms (
    analysis text not null references analyses on delete cascade,
    breakdown text,
    from_seconds bigint not null,
    to_seconds bigint not null,
    users bigint not null,
    loaded_at timestamptz not null default now()
);
create index on analysis_funnel_histograms (analysis);
comment on table analysis_funnel_histograms is 'One row per breakdown value and range of time from entry to the last step.';
comment on column analysis_funnel_histograms.breakdown is 'Null in the rows for all users.';
comment on column analysis_funnel_histograms.to_seconds is 'Exclusive.';

create table analysis_retention (
    analysis text not null references analyses on delete cascade,
    breakdown text,
    cohort date not null,
    period integer not null,
    users bigint not null,
    rate double precision not null,
    unfinished boolean not null,
    loaded_at timestamptz not null default now()
);
create index on analysis_retention (analysis);
comment on table analysis_retention is 'One row per breakdown value, cohort and period. Period 0 has the size of the cohort.';
comment on column analysis_retention.breakdown is 'Null in the rows for all users.';
comment on column analysis_retention.unfinished is 'The period has dates that are not yet read, missing or provisional.';

create table analysis_attribution (
    analysis text not null references analyses on delete cascade,
    model text not null check (model in ('first', 'last_non_direct', 'linear')),
    value text not null,
    conversions double precision not null,
    revenue double precision,
    loaded_at timestamptz not null default now()
);
create index on analysis_attribution (analysis);
comment on table analysis_attribution is 'One row per model and value. The rows of each model add up to the same totals.';
