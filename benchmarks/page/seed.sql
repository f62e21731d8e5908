-- Five years for the stored steps and every other source. The first 10 steps are split by 20 campaigns.
create temporary view days as select current_date - age_days as date, age_days from generate_series(1, 1826) as age_days;

insert into funnel_step_visitors (date, funnel_step_id, visitors, metric, provisional, imported, definition)
select date, funnel_step_id, 100000 / funnel_step_id + age_days % 97, 'totalUsers', age_days <= 2, false, definition
from days, definitions
order by funnel_step_id, date;

insert into funnel_step_period_visitors
    (period, period_start, funnel_step_id, visitors, through, metric, provisional, imported, definition)
select period, date_trunc(period, date), funnel_step_id, sum(visitors) / 2, max(date), metric, bool_or(provisional), false, definition
from funnel_step_visitors, unnest(array['week', 'month']) as period
group by 1, 2, 3, metric, definition;

insert into load_ledger
select 'funnel_step', funnel_step_id::text, date, definition, now(), 'loaded', '{}' from funnel_step_visitors;
insert into load_ledger
select 'ads', 'ads_campaign_daily 1234567890', date, '', now(), 'loaded', '{}' from days;
insert into ads_accounts values ('1234567890', 'Shop', 'USD', 'UTC');
insert into export_days select date, 'events', false, 1000, 0, 0, 'last_click', now(), 1, '', null, now() from days;

insert into ads_campaign_daily
select date, '1234567890', campaign, 'Campaign ' || campaign, 5000, 100, 40 + age_days % 7, 'USD', 1
from days, generate_series(1, 20) as campaign;
insert into funnel_step_campaign_days
select date, funnel_step_id, true, metric, provisional, doubts, definition, false
from funnel_step_visitors
where funnel_step_id <= 10;
insert into funnel_step_campaign_visitors
select date, funnel_step_id, '1234567890', campaign, 1 + 80 / funnel_step_id
from funnel_step_campaign_days, generate_series(1, 20) as campaign;

insert into analyses
select kind, kind, 'export', 'country', current_date - 1826, current_date - 1, false, '{}', ''
from unnest(array['funnel', 'segment', 'top', 'flows']) as kind;
insert into analysis_funnels
select 'funnel', date, breakdown, step, 'Step ' || step, 1000 / step, 60 * step, 600 * step, false
from generate_series(1, 10) as step, (
    select date, null as breakdown from days
    union all select null, 'Country ' || n from generate_series(1, 200) as n
    union all select null, null
) as groups;
insert into analysis_segments
select 'segment', 'day', date, 'Country ' || n, 9000 / n + age_days % 31, 3000 / n + age_days % 13
from days, generate_series(1, 20) as n;
insert into analysis_top_values select 'top', n, 'Value ' || n, 100000 / n from generate_series(1, 1000) as n;
insert into analysis_flows
with recursive paths (steps, users) as (
    select array['start'], 1000000::bigint
    union all
    select steps || ('event ' || n), users / (n + 6) from paths, generate_series(1, 6) as n where cardinality(steps) < 5
)
select 'flows', array_to_string(steps, ' > '), steps, users from paths;

analyze;
