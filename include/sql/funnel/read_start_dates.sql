-- One row: the first dates of the step's day, week and month rows that may overlap the range.
select
    array(
        select date from funnel_step_visitors
        where funnel_step_id = %(funnel_step_id)s and date between %(first_date)s and %(last_date)s
    ) as days,
    coalesce(array_agg(period_start) filter (where period = 'week'), '{}') as weeks,
    coalesce(array_agg(period_start) filter (where period = 'month'), '{}') as months
from funnel_step_period_visitors
where funnel_step_id = %(funnel_step_id)s and period_start between %(first_date)s - 30 and %(last_date)s;
