-- Grain: one row per device whose first user_id meets the condition. Its events without a user_id belong to that user.
select user_pseudo_id
from (
    select user_pseudo_id, {{ sql.aggregate_event_value("user_id") }} as first_user_id
    from {{ events }}
    where user_id is not null and user_pseudo_id is not null
    group by 1
)
where {{ condition }}
