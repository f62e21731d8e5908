-- Grain: one row, for one stored date.
select
    count(*) as event_count,
    count(*) - count(user_pseudo_id) as events_without_user,
    max(provisional) as is_provisional,
    max(session_source_guessed) as has_inferred_sources,
    coalesce(max(store_format), 1) as store_format
from {{ events }}
