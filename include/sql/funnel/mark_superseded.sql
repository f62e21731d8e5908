-- Sets `superseded`, which hides a row from the views, on exactly the rows of other definitions. One row: the changes.
-- Days, months and splits of a compatible definition (another week start) take the current one instead.
with days as (
    update funnel_step_visitors
    set superseded = definition <> all(%(compatible_definitions)s) and definition <> %(definition)s,
        definition = case when definition = any(%(compatible_definitions)s) then %(definition)s else definition end
    where funnel_step_id = %(funnel_step_id)s and not imported
        and (superseded = (definition = %(definition)s) or definition = any(%(compatible_definitions)s))
    returning 1
),
weeks as (
    update funnel_step_period_visitors
    set superseded = not superseded
    where funnel_step_id = %(funnel_step_id)s and not imported and period = 'week'
        and superseded = (definition = %(definition)s)
    returning 1
),
months as (
    update funnel_step_period_visitors
    set superseded = definition <> all(%(compatible_definitions)s) and definition <> %(definition)s,
        definition = case when definition = any(%(compatible_definitions)s) then %(definition)s else definition end
    where funnel_step_id = %(funnel_step_id)s and not imported and period = 'month'
        and (superseded = (definition = %(definition)s) or definition = any(%(compatible_definitions)s))
    returning 1
),
splits as (
    update funnel_step_campaign_days
    set superseded = definition <> all(%(compatible_definitions)s) and definition <> %(definition)s,
        definition = case when definition = any(%(compatible_definitions)s) then %(definition)s else definition end
    where funnel_step_id = %(funnel_step_id)s
        and (superseded = (definition = %(definition)s) or definition = any(%(compatible_definitions)s))
    returning 1
),
breakdowns as (
    update funnel_step_breakdown_days
    set superseded = definition <> all(%(compatible_definitions)s) and definition <> %(definition)s,
        definition = case when definition = any(%(compatible_definitions)s) then %(definition)s else definition end
    where funnel_step_id = %(funnel_step_id)s
        and (superseded = (definition = %(definition)s) or definition = any(%(compatible_definitions)s))
    returning 1
)
select count(*) as rows_changed
from (
    table days union all table weeks union all table months union all table splits union all table breakdowns
) as changes;
