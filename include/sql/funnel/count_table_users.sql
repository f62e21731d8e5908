-- One row: distinct users in each period, the days that have rows, whether there are rows before and after,
-- and whether the first row is later than the start of its day.
with visits as materialized (
    select {local_time}::date as day, {user_column} as user_id, min({local_time}::timestamp) as first_time
    from {table}
    where {time_column} >= {start} and {time_column} < {stop}
    group by 1, 2
),
period_days as (
    select period_index, first_day + generate_series(0, last_day - first_day) as day
    from unnest({first_days}::date[], {last_days}::date[])
        with ordinality as periods (first_day, last_day, period_index)
)
select
    array(
        select count(distinct user_id) filter (where user_id::text <> '')
        from period_days
        left join visits using (day)
        group by period_index
        order by period_index
    ),
    array(select distinct day from visits),
    exists (select from {table} where {time_column} < {start}),
    -- A row with a future date does not show that the table is up to date.
    exists (select from {table} where {time_column} >= {stop} and {time_column} < {future_start}),
    (select coalesce(min(first_time) > min(day), false) from visits);
