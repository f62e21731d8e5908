-- One row: the id of the stored step. An id of 0 inserts a step with a generated id.
insert into funnel_steps (
    funnel_step_id, name, ga_filter, funnel, position, property_id, active,
    source_table, date_column, user_column, step_key
)
values (
    coalesce(nullif(%(funnel_step_id)s::bigint, 0), nextval(pg_get_serial_sequence('funnel_steps', 'funnel_step_id'))),
    %(name)s, %(ga_filter)s, %(funnel)s, %(position)s, %(property_id)s, %(active)s,
    %(source_table)s, %(date_column)s, %(user_column)s, %(step_key)s
)
on conflict (funnel_step_id) do update
set (name, ga_filter, funnel, position, property_id, active, source_table, date_column, user_column, step_key) = (
    excluded.name, excluded.ga_filter, excluded.funnel, excluded.position, excluded.property_id, excluded.active,
    excluded.source_table, excluded.date_column, excluded.user_column, excluded.step_key
)
returning funnel_step_id;
