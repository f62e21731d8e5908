-- One row per row count, with the dates that have so many rows in the two tables of a split.
select row_count, array_agg(date) as dates
from (
    select date, count(*) as row_count
    from (
        select date from {days} as stored where {owner_condition}
        union all
        select date from {segments} as stored where {owner_condition}
    ) as split_rows
    where date between {first_date} and {last_date}
    group by date
) as counts
group by row_count;
