-- One row per date of the step that is stored under another definition, and so is excluded from the views.
select date from funnel_step_visitors where funnel_step_id = %(funnel_step_id)s and superseded;
