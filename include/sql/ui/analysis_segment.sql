-- One row per period and value, for the values with the most events; for all of them if `limit` is null.
with totals as (
    select value, sum(events) as events
    from analysis_segments
    where analysis = %(analysis)s
    group by value
),
largest as (
    select value, row_number() over (order by events desc, value) as rank, count(*) over () as value_count
    from totals
    order by rank
    limit %(limit)s
)
select period, date, segments.value, events, users, sessions, engaged_sessions, sum, transactions, rank, value_count
from analysis_segments as segments
join largest on (coalesce(largest.value, ''), largest.value is null) = (coalesce(segments.value, ''), segments.value is null)
where analysis = %(analysis)s
order by rank, date;
