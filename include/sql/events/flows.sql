-- Grain: one row per complete path, with a column for each of its events and nulls after its end.
{% set NULL_SORT_VALUE = 1 - 2 ** 63 %}
{% set order = ["event_micros", "page_id", "ordering_id", "event_index", "precedence", "event_name"] + ([] if label == "event_name" else ["label"]) + ["is_not_start", "is_included"] %}
{% set direction = "<" if is_backward else ">" %}

{# A forward path takes the events from the start on. A backward path takes those before it, latest first. #}
{% macro is_on_path(keys) %}
{% if keys[1:] %}
({{ keys[0] }} {{ direction }} start.{{ keys[0] }} or {{ keys[0] }} = start.{{ keys[0] }} and {{ is_on_path(keys[1:]) }})
{%- else %}
{{ keys[0] }} {{ "<" if is_backward else ">=" }} start.{{ keys[0] }}
{%- endif %}
{% endmacro %}

with labeled_events as {{ sql.not_materialized() }} (
    select {{ user }} as user_key, {{ label }} as label, event_name, event_timestamp as event_micros,
        coalesce(batch_page_id, {{ NULL_SORT_VALUE }}) as page_id,
        coalesce(batch_ordering_id, {{ NULL_SORT_VALUE }}) as ordering_id,
        coalesce(batch_event_index, {{ NULL_SORT_VALUE }}) as event_index,
        case event_name when 'first_visit' then 0 when 'session_start' then 1 when 'page_view' then 2 else 3 end
            as precedence,
        not {{ is_start }} as is_not_start,
        {{ is_included }} as is_included
    from {{ events }}
    where {{ user }} is not null and {{ user_partition }}
),
starts as (
    select user_key, {{ sql.get_element(sql.aggregate_first_values(sql.record(order), order, 1), 0) }} as start
    from labeled_events
    where not is_not_start
    group by user_key
),
path_events as (
    select {{ (order + ["label"]) | unique | join(", ") }}, starts.user_key
    from labeled_events join starts on starts.user_key = labeled_events.user_key and event_micros {{ direction }}= start.event_micros
    where {{ is_on_path(order) }} and is_included
    union all
    select {% for key in order %}start.{{ key }}, {% endfor %}{{ "start.event_name, " if "label" not in order }}user_key
    from starts
    where {{ "true" if is_backward else "not start.is_included" }}
),
{% if collapse %}
collapsed_events as (
    select * from path_events
    where true
    qualify label is distinct from lag(label) over (partition by user_key order by {{ order | join(", ") }})
),
{% endif %}
paths as (
    select {{ (macros.aggregate_last_values if is_backward else sql.aggregate_first_values)("label", order, depth) }} as path from {{ "collapsed_events" if collapse else "path_events" }} group by user_key
)
select {% for index in range(depth) %}{{ sql.get_element("path", index) }} as event_{{ index + 1 }}, {% endfor %}count(*) as users
from paths
group by {{ range(1, depth + 1) | join(", ") }}
