-- Steps that a YAML file defines.

alter table funnel_steps add column step_key text constraint step_key_is_unique unique;
comment on column funnel_steps.step_key is 'Identifies the step in an imported file, so that a rename keeps its history.';

create table steps_file_funnels (funnel text primary key);
comment on table steps_file_funnels is 'One row per funnel that funnels.steps_file had when a run last applied it.';
