-- Grain: one row per event_date in a shard.
select
    cast(event_date as string) as event_date,
    count(*) as row_count,
    count({{ sql.try_cast("event_timestamp", "int64") }}) as timestamp_count,
    count({{ last_click_source }}) > 0 as has_last_click
from {{ shard }}
group by 1
