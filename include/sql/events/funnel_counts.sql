-- Grain: one row per entry period and step reached, with its user count.
{% include "funnel.sql" %}

select {{ "entry_date" if entry_period else "cast(null as date)" }} as entry_date, step, count(distinct user_group) as users
from reached_steps
group by 1, 2
