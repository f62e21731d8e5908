-- One funnel with 60 days of counts. Each step has the default dimensions, the last with {value_count} values a day.
truncate funnel_steps restart identity cascade;
select setseed(0);
insert into funnel_steps (name) select 'Step ' || number from generate_series(1, {step_count}) as number;
insert into funnel_step_visitors (date, funnel_step_id, visitors, imported)
select current_date - age, funnel_step_id, 100000 * random(0.95, 1.05), false
from funnel_steps, generate_series(1, 60) as age;
insert into funnel_step_breakdown_days
select date, funnel_step_id, dimension, true, 'totalUsers', false, array[]::text[], '', false
from funnel_step_visitors, unnest({dimensions}::text[]) as dimension;
insert into funnel_step_breakdown_visitors
select date, funnel_step_id, dimension, 'value ' || number, 1 + 20000.0 / number * random(0.9, 1.1)
from funnel_step_breakdown_days
join unnest({dimensions}::text[], array[3, 15, 200, {value_count}]) as sizes (dimension, value_count) using (dimension),
generate_series(1, value_count) as number;
analyze;
