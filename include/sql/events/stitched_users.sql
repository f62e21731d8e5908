-- Grain: one row per event, with `first_user_id`: the first user_id that its user_pseudo_id had.
select *
from {{ events }}
left join (
    select user_pseudo_id as signed_in_device, {{ macros.first_by("user_id", event_order + ["user_id"]) }} as first_user_id
    from {{ events }}
    where user_id is not null
    group by 1
) as sign_ins on signed_in_device = user_pseudo_id
