-- Prevents an edit from committing between the check of a step's definition and the write of its counts.
select from funnel_steps where funnel_step_id = %(funnel_step_id)s for share;
