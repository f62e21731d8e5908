-- One row per campaign of `campaign_ids` that ever had spend: its latest name and currency.
select distinct on (customer_id, campaign_id) customer_id, campaign_id, currency, campaign_name
from ads_campaign_daily
where campaign_id = any(%(campaign_ids)s::bigint[])
order by customer_id, campaign_id, date desc;
