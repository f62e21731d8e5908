-- Grain: one row. The approximate number of users who start a path, and the exact number of start events without a user.
select approx_count_distinct({{ user }}) as users, count(*) - count({{ user }}) as events_without_user
from {{ events }}
where {{ is_start }}
