-- Grain: one row per top value. The first row has a null value if any input row has no value.
select *
from (
    select nullif(nullif({{ key }}, ''), '(not set)') as top_value
        {%- for name, aggregate in aggregates.items() %}, {{ aggregate }} as total_{{ name }}{% endfor %}

    from {{ rows }}
    where {{ condition }}
    group by 1
)
order by top_value is null desc, {{ "round(total_sum, 6) desc nulls last, " if "sum" in aggregates }}total_count desc, top_value
limit {{ limit + 1 }}
