-- One row per dimension, with a null value: its unflagged days, and the sum of all its values on each.
-- Then one row for each of its largest values, with the days on which that value had visitors.
with days as (
    select dimension, date, provisional
    from funnel_step_breakdown_days
    where funnel_step_id = %(funnel_step_id)s and date between %(first_date)s and %(last_date)s
        and dimension = any(%(dimensions)s) and not superseded and doubts = '{}'
),
counts as materialized (
    select dimension, value, date, visitors
    from funnel_step_breakdown_visitors
    where funnel_step_id = %(funnel_step_id)s and date between %(first_date)s and %(last_date)s
        and dimension = any(%(dimensions)s)
),
totals as (
    select dimension, date, sum(visitors)::bigint as visitors, bool_or(provisional) as provisional
    from (
        select dimension, date, visitors, null as provisional from counts
        union all
        select dimension, date, 0, provisional from days
    ) as day_rows
    group by dimension, date
    having count(provisional) > 0
),
segments as (
    select dimension, value, array_agg(date) as dates, array_agg(visitors) as visitors,
        row_number() over (partition by dimension order by sum(visitors) desc, value) as size_rank
    from counts
    group by dimension, value
)
select dimension, null as value, array_agg(date) as dates, array_agg(visitors) as visitors,
    array_agg(date) filter (where provisional) as provisional_dates
from totals
group by dimension
union all
select dimension, value, dates, visitors, null from segments where size_rank <= %(max_segments)s;
