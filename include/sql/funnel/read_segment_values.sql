-- One row per step and period in which the breakdown is loaded without a gap: the segment's daily visitors, summed.
with days as (
    select days.*, coalesce(visits.visitors, case when days.complete then 0 end) as visitors
    from funnel_step_breakdown_days as days
    left join funnel_step_breakdown_visitors as visits
        on (visits.funnel_step_id, visits.date, visits.dimension) = (days.funnel_step_id, days.date, days.dimension)
        -- The index has the value's hash.
        and hashtextextended(visits.value, 0) = hashtextextended(%(value)s::text, 0) and visits.value = %(value)s
    where days.funnel_step_id = any(%(step_ids)s::bigint[]) and days.dimension = %(dimension)s
        and days.date between %(first)s and %(last)s and not days.superseded
)
select
    funnel_step_id,
    periods.start,
    max(date) as through,
    sum(visitors)::bigint as visitors,
    max(metric) as metric,
    bool_or(provisional) or max(date) < periods.last_date as provisional,
    array(
        select distinct unnest(string_to_array(string_agg(nullif(array_to_string(doubts, ' '), ''), ' '), ' ')) order by 1
    ) as doubts,
    false as imported,
    max(definition) as definition
from unnest(%(start_dates)s::date[], %(last_dates)s::date[]) as periods (start, last_date)
join days on date between periods.start and periods.last_date
group by funnel_step_id, periods.start, periods.last_date
having count(visitors) = max(date) - periods.start + 1;
