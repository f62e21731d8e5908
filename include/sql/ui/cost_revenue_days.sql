-- One row per date in the range that has the property's revenue in its latest currency.
select date, currency, provisional, doubts
from (
    select *, first_value(currency) over (order by date desc) as latest_currency
    from funnel_campaign_revenue_days
    where property_id = %(property_id)s and date between %(first)s and %(last)s
) as days
where currency is not distinct from latest_currency;
