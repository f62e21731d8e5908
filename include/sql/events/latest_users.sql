-- Grain: one row per user, from the latest table that has them. The tables are a log of changes, not of visits.
select {{ columns | join(", ") }}
from (
    {% for table in tables %}
    select {{ loop.index }} as recency, {{ table.cast_field(identity) }} as identity,
        {% for name, path in columns.items() %}
        {% if path is string %}
        {{ table.cast_field(path) }}
        {% elif table.has_field("user_properties.value.user_property_name") %}
        {{ sql.lookup(sql.build_pairs("user_properties", "entry.value.user_property_name", "entry.value.string_value"), path.name) }}
        {% else %}
        cast(null as string)
        {% endif %} as {{ name }}{{ "," if not loop.last }}
        {% endfor %}
    from {{ table.sql }}
    {{ "union all" if not loop.last }}
    {% endfor %}
)
where true
qualify row_number() over (partition by identity order by recency desc, {{ columns | join(", ") }}) = 1
