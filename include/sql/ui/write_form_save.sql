-- Stores the latest save of a step form, and deletes the expired saves of other forms.
with expired as (
    delete from step_form_saves where saved_at < now() - interval '7 days' and form_id <> %(form_id)s
)
insert into step_form_saves (form_id, funnel_step_id, submitted_fields, stored_fields, completed_action)
values (%(form_id)s, %(funnel_step_id)s, %(submitted_fields)s, %(stored_fields)s, %(completed_action)s)
on conflict (form_id) do update
set (funnel_step_id, submitted_fields, stored_fields, completed_action, saved_at) = (
    excluded.funnel_step_id, excluded.submitted_fields, excluded.stored_fields, excluded.completed_action, now()
);
