-- Grain: one row per entry period, breakdown value and non-empty bin. All share one bin width, in whole seconds.
with conversions as (
    select entry_date, breakdown, (event_micros - entry_micros) / 1e6 as total_seconds
    from {{ user_steps }}
    where step = {{ last_step }}
),
bins as (select cast(floor(max(total_seconds) / {{ bin_count }}) as int64) + 1 as bin_seconds from conversions)
select entry_date, breakdown, cast(floor(total_seconds / bin_seconds) as int64) as bin_index, bin_seconds, count(*) as users
from conversions cross join bins
group by 1, 2, 3, 4
