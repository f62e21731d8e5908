-- For replace_imported only: clears `imported`, so that the load replaces these rows in the same transaction.
update funnel_step_visitors
set imported = false
where funnel_step_id = %(funnel_step_id)s and date = any(%(days)s) and imported;
