-- One row per step and day, week or month.
select funnel_step_id, date as start, date as through, visitors, metric, provisional, doubts, imported, definition
from funnel_step_visitors
where %(period)s = 'day' and funnel_step_id = any(%(step_ids)s::bigint[])
    and date between %(first)s and %(last)s and not superseded
union all
select funnel_step_id, period_start, through, visitors, metric, provisional, doubts, imported, definition
from funnel_step_period_visitors
where period = %(period)s and funnel_step_id = any(%(step_ids)s::bigint[])
    and period_start between %(first)s and %(last)s and not superseded;
