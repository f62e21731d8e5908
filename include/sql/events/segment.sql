-- Grain: one row per period and value. Distinct users are counted per row, never summed over dates.
select {{ period }} as period_start, {{ selection.value }} as value,
    {% for name, aggregate in aggregates.items() %}
    {{ aggregate }} as total_{{ name }},
    {% endfor %}
    count(*) - count({{ user }}) as events_without_user
from {{ selection.table }}
where {{ selection.condition }}
group by 1, 2
order by 1, 3 desc, 2
