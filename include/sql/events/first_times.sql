-- Grain: one row per event from `first_day` on. `is_first_time_N` marks the user's earliest event that matches step N.
{% set order_text %}{% for value in event_order %}cast({{ value }} as string){{ " || ' ' || " if not loop.last }}{% endfor %}{% endset %}
select *{% for step in predicates %}, coalesce(first_time_{{ step }} = {{ order_text }}, false) as is_first_time_{{ step }}{% endfor %}

from {{ events }}
left join (
    select {{ user }} as first_time_user
        {%- for step, predicate in predicates.items() %},
        {{ macros.first_by("if(%s, %s, null)" % (predicate, order_text), event_order) }} as first_time_{{ step }}
        {%- endfor %}

    from {{ events }}
    where {{ predicates.values() | join(" or ") }}
    group by 1
) as first_times on first_time_user = {{ user }}
where date >= {{ first_day | quote_date }}
