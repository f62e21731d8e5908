-- One row: whether the step has had a visitor in any day, week or month under its current definition.
select exists (
    select from funnel_step_visitors
    where funnel_step_id = %(funnel_step_id)s and definition = %(definition)s and visitors > 0
    union all
    select from funnel_step_period_visitors
    where funnel_step_id = %(funnel_step_id)s and definition = %(definition)s and visitors > 0
) as has_matched;
