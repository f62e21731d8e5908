-- One row per step that has any stored count.
select funnel_step_id
from funnel_steps as steps
where exists (select from funnel_step_visitors where funnel_step_id = steps.funnel_step_id)
    or exists (select from funnel_step_period_visitors where funnel_step_id = steps.funnel_step_id)
    or exists (select from funnel_step_campaign_days where funnel_step_id = steps.funnel_step_id);
