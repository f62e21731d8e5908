-- Deletes a step and its load state, whose items all start with the step's id.
with deleted_state as (
    delete from load_ledger
    where starts_with(kind, 'funnel_') and split_part(item, ' ', 1) = %(funnel_step_id)s::bigint::text
)
delete from funnel_steps where funnel_step_id = %(funnel_step_id)s;
