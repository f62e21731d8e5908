-- The findings of the diagnosis. Each run replaces those of the dates that it loaded.

create table funnel_anomalies (
    date date not null,
    funnel_step_id bigint not null references funnel_steps on delete cascade,
    kind text not null,
    dimension text,
    value text,
    expected double precision not null,
    actual bigint not null,
    score double precision not null,
    others_normal boolean not null,
    provisional boolean not null,
    since date not null,
    loaded_at timestamptz not null default now()
);
create index funnel_anomalies_step_date on funnel_anomalies (funnel_step_id, date);
alter table funnel_anomalies replica identity full;
comment on table funnel_anomalies is 'One row per significant drop of a step or of one of its segments, and day.';
comment on column funnel_anomalies.kind is 'conversion, traffic, mix, all_segments or step.';
comment on column funnel_anomalies.expected is 'Visitors: the segment''s for conversion and traffic, else the step''s.';
comment on column funnel_anomalies.score is 'The number of standard deviations by which actual is below expected.';
comment on column funnel_anomalies.since is 'The first day of the drop. Before date if the drop is continuing.';
