-- One row per dimension and value, for the `value_count` values that have the most visitors at the first GA4 step.
select dimension, value
from (
    select dimension, value, row_number() over (partition by dimension order by sum(visitors) desc, value) as rank
    from funnel_step_breakdown_visitors
    join funnel_step_breakdown_days using (funnel_step_id, date, dimension)
    where funnel_step_id = %(funnel_step_id)s and dimension = any(%(dimensions)s::text[])
        and date between %(first)s and %(last)s and not superseded
    group by dimension, value
) as ranked
where rank <= %(value_count)s
order by array_position(%(dimensions)s::text[], dimension), rank;
