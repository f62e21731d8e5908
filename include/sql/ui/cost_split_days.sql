-- One row per step and date in the range that is split by campaign.
select funnel_step_id, date, provisional, doubts, definition
from funnel_step_campaign_days
where funnel_step_id = any(%(step_ids)s::bigint[]) and date between %(first)s and %(last)s and not superseded;
