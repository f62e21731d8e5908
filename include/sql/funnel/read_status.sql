-- One row per step: its last loaded date, and the start of its latest period through `last_day`.
-- `final_start` is the same on every row: the latest period that is final in all steps that have a final one.
with periods as not materialized (
    select funnel_step_id, date as start, date as through, provisional
    from funnel_step_visitors
    where %(period)s = 'day' and not superseded
    union all
    select funnel_step_id, period_start, coalesce(through, period_start), provisional
    from funnel_step_period_visitors
    where %(period)s <> 'day' and period = %(period)s and not superseded
),
steps as materialized (
    select
        id,
        (select through from periods where funnel_step_id = id order by start desc limit 1) as last_date,
        (
            select start from periods where funnel_step_id = id and start <= %(last_day)s
            order by start desc limit 1
        ) as latest_start,
        (
            select start from periods where funnel_step_id = id and start <= %(last_day)s and not provisional
            order by start desc limit 1
        ) as own_final_start
    from unnest(%(step_ids)s::bigint[]) as id
)
select id as funnel_step_id, last_date, latest_start, (
    select candidate.start
    from periods as candidate
    where candidate.funnel_step_id = (select id from steps order by own_final_start limit 1)
        and candidate.start <= (select min(own_final_start) from steps)
        and (
            select count(*) from periods
            where funnel_step_id = any(%(step_ids)s::bigint[]) and start = candidate.start and not provisional
        ) = (select count(own_final_start) from steps)
    order by candidate.start desc
    limit 1
) as final_start
from steps;
