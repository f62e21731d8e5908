-- One row: the latest loaded date of any of the steps through last_date, and the latest that is final for one of them.
select max(latest_date) as latest_date, max(latest_final_date) as latest_final_date
from unnest(%(step_ids)s::bigint[]) as steps (step_id),
lateral (
    select max(date) as latest_date from funnel_step_visitors
    where funnel_step_id = step_id and date <= %(last_date)s and not superseded and not imported
) as latest,
lateral (
    select max(date) as latest_final_date from funnel_step_visitors
    where funnel_step_id = step_id and date <= %(last_date)s and not superseded and not imported and not provisional
) as latest_final;
