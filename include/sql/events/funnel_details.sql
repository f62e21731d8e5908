-- Grain: one row per entry period, breakdown value and step, from the rows of funnel_groups.sql.
{% set groups = "entry_date, breakdown, step" %}
{% if times %}
{{ macros.summarize_with_percentiles(user_steps, groups, "count(*) as users, sum(amount) as total", "seconds") }}
{% else %}
select {{ groups }}, count(*) as users, sum(amount) as total from {{ user_steps }} group by {{ groups }}
{% endif %}
