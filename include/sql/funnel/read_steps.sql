-- One row per step, in funnel order; all steps unless an id is given.
select
    funnel_step_id, name, ga_filter, funnel, position, property_id, active,
    source_table, date_column, user_column, step_key
from funnel_steps
where %(funnel_step_id)s::bigint is null or funnel_step_id = %(funnel_step_id)s
order by funnel, position nulls last, funnel_step_id;
