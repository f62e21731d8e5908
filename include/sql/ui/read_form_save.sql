-- At most one row: the latest save of a step form.
select funnel_step_id, submitted_fields, stored_fields, completed_action from step_form_saves where form_id = %(form_id)s;
