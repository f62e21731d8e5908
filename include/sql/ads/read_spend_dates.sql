-- One row per account: the dates in the range whose spend is known, because they have rows or were loaded as 0.
with known_dates as (
    select distinct customer_id, date, true as has_rows
    from ads_campaign_daily
    where date between %(first)s and %(last)s
    union all
    select customer_id, date, false
    from ads_query_days
    where table_name = 'ads_campaign_daily' and outcome in ('loaded', 'quiet') and date between %(first)s and %(last)s
)
select customer_id, name, array_agg(distinct date) as dates, bool_or(has_rows) as has_rows
from known_dates
left join ads_accounts using (customer_id)
group by customer_id, name;
