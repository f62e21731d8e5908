-- Grain: one row per entry period and user, from the rows of funnel_user_steps.sql.
select entry_date, user_key, breakdown, step, entry_micros, event_micros
from {{ user_steps }}
where step = furthest_step
order by entry_date, user_key
