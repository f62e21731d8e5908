-- Sets each step's position to the 1-based index of its id in step_ids.
update funnel_steps
set position = ordered.position
from unnest(%(step_ids)s::bigint[]) with ordinality as ordered (id, position)
where funnel_step_id = ordered.id and funnel_steps.position is distinct from ordered.position;
