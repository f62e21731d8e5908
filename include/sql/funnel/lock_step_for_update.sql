-- Also blocks an edit made with plain SQL, which takes no advisory lock.
select from funnel_steps where funnel_step_id = %(funnel_step_id)s for no key update;
