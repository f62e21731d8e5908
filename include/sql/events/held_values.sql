-- Grain: one row per event and non-null `held_value`. An event has each of its items' values, and keeps only that value's items.
{% if per_item %}
select * replace ({{ macros.filter_items(value ~ " = held_value") }} as items)
from {{ events }}
cross join {{ sql.unnest_as(macros.list_distinct_item_values(value, value ~ " is not null"), "held_value") }}
{% else %}
select *, {{ value }} as held_value from {{ events }} where {{ value }} is not null
{% endif %}
