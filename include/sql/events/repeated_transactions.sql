-- Grain: one row per event from `first_day` on. `is_repeated_transaction` marks a user's later purchases with one id.
select *
from (
    select *, false as is_repeated_transaction from {{ events }} where event_name not in {{ purchase_events | quote_strings }}
    union all
    select *, coalesce(transaction_id, '') not in ('', '(not set)') and row_number() over (
        partition by user_pseudo_id, transaction_id order by {{ event_order | join(", ") }}
    ) > 1
    from {{ events }}
    where event_name in {{ purchase_events | quote_strings }}
)
where date >= {{ first_day | quote_date }}
