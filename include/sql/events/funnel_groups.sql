-- Grain: each row of funnel_user_steps.sql once with a null breakdown, for all users, and once with its own.
with counted_steps as (select * from {{ user_steps }})
{% if spec.limit %},
largest_values as (
    select breakdown as largest_value from counted_steps where step = 1 group by 1 order by count(*) desc, 1 limit {{ spec.limit }}
)
{% endif %}

select counted_steps.* replace (
    if(is_breakdown_row, {{ "coalesce(largest_value, %s)" % other_label | quote_string if spec.limit else "breakdown" }}, null) as breakdown
)
from counted_steps
{% if spec.limit %}
left join largest_values on largest_value = breakdown
{% endif %}
cross join {{ sql.unnest_as([false, true] if spec.by else [false], "is_breakdown_row") }}
