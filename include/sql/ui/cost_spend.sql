-- One row per campaign and currency, the highest cost first.
select
    customer_id,
    campaign_id,
    currency,
    (array_agg(campaign_name order by date desc))[1] as campaign_name,
    sum(impressions)::bigint as impressions,
    sum(clicks)::bigint as clicks,
    sum(cost) as cost,
    count(*) as day_count
from ads_campaign_daily
where date between %(first)s and %(last)s
group by customer_id, campaign_id, currency
order by cost desc, customer_id, campaign_id;
