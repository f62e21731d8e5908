-- Each GA4 step's daily visitors by the dimensions of funnels.breakdowns.

create table funnel_step_breakdown_days (
    date date not null,
    funnel_step_id bigint not null references funnel_steps on delete cascade,
    dimension text not null,
    complete boolean not null,
    metric text not null,
    provisional boolean not null,
    doubts text[] not null,
    definition text not null,
    superseded boolean not null,
    loaded_at timestamptz not null default now(),
    primary key (funnel_step_id, date, dimension)
);
comment on table funnel_step_breakdown_days is 'One row per step, day and dimension whose breakdown is loaded.';
comment on column funnel_step_breakdown_days.complete is 'Whether a value without a row had 0. False with other_row.';

create table funnel_step_breakdown_visitors (
    date date not null,
    funnel_step_id bigint not null,
    dimension text not null,
    value text not null,
    visitors bigint not null check (visitors > 0),
    loaded_at timestamptz not null default now(),
    foreign key (funnel_step_id, date, dimension) references funnel_step_breakdown_days on delete cascade
);
-- The value is hashed, because a URL can exceed the size limit of an index entry.
create unique index funnel_step_breakdown_visitors_key
    on funnel_step_breakdown_visitors (funnel_step_id, date, dimension, hashtextextended(value, 0));
-- Without a primary key, a table in a logical replication publication would reject updates and deletes.
alter table funnel_step_breakdown_visitors replica identity full;
comment on table funnel_step_breakdown_visitors is
    'One row per step, day, dimension and value with visitors. One user can be in several values.';

create view funnel_breakdown_daily as
select
    segments.date,
    steps.funnel,
    steps.step,
    steps.funnel_step_id,
    steps.name,
    segments.dimension,
    segments.value,
    coalesce(this.visitors, case when days.complete then 0 end) as visitors,
    coalesce(previous.visitors, case when previous_days.complete then 0 end) as previous_visitors,
    coalesce(this.visitors, case when days.complete then 0 end)::numeric / previous.visitors as conversion,
    coalesce(this.visitors, case when days.complete then 0 end)::numeric / entry.visitors as conversion_from_first,
    days.metric,
    days.provisional,
    days.doubts
from (
    select distinct funnel_steps.funnel, visits.date, visits.dimension, visits.value
    from funnel_step_breakdown_visitors as visits
    join funnel_step_breakdown_days as loaded
        on loaded.funnel_step_id = visits.funnel_step_id and loaded.date = visits.date
        and loaded.dimension = visits.dimension
    join funnel_steps on funnel_steps.funnel_step_id = visits.funnel_step_id
    where funnel_steps.active and not loaded.superseded
) as segments
join funnel_step_order as steps on steps.funnel = segments.funnel
join funnel_step_breakdown_days as days
    on days.funnel_step_id = steps.funnel_step_id and days.date = segments.date
    and days.dimension = segments.dimension and not days.superseded
left join funnel_step_breakdown_days as previous_days
    on previous_days.funnel_step_id = steps.previous_step_id and previous_days.date = segments.date
    and previous_days.dimension = segments.dimension and not previous_days.superseded
left join funnel_step_breakdown_days as entry_days
    on entry_days.funnel_step_id = steps.first_step_id and entry_days.date = segments.date
    and entry_days.dimension = segments.dimension and not entry_days.superseded
left join funnel_step_breakdown_visitors as this
    on this.funnel_step_id = days.funnel_step_id and this.date = segments.date
    and this.dimension = segments.dimension and this.value = segments.value
left join funnel_step_breakdown_visitors as previous
    on previous.funnel_step_id = previous_days.funnel_step_id and previous.date = segments.date
    and previous.dimension = segments.dimension and previous.value = segments.value
left join funnel_step_breakdown_visitors as entry
    on entry.funnel_step_id = entry_days.funnel_step_id and entry.date = segments.date
    and entry.dimension = segments.dimension and entry.value = segments.value;

comment on view funnel_breakdown_daily is
    'One row per step, day and segment. Steps are counted independently, so a rate can exceed 1.';
