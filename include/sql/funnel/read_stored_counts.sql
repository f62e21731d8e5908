-- One row per day, week or month that was loaded under one of the definitions and starts in the range.
select period, period_start, through, visitors,
    case when provisional then array_append(doubts, 'provisional') else doubts end as flags
from (
    select 'day' as period, date as period_start, date as through,
        funnel_step_id, visitors, provisional, doubts, imported, definition
    from funnel_step_visitors
    union all
    select period, period_start, through, funnel_step_id, visitors, provisional, doubts, imported, definition
    from funnel_step_period_visitors
) as counts
where funnel_step_id = %(funnel_step_id)s
    and period = any(%(grains)s)
    and period_start between %(first_date)s and %(last_date)s
    and definition = any(%(definitions)s)
    and not imported;
