-- Grain: `reached_steps` has one row per attempt and step reached. The templates that include this one select from it.
{# Every entry is an attempt, which takes the earliest match of each step in turn. No later match could get further.
   funnel_steps.py defines `match_mask` and the transitions between steps. With `merges_attempts`, an event is a candidate
   for a step only if it matches it, and attempts that start at the same time, or have no window, are one row. #}
{% set key = "held_key" if holds_value else "user_group" %}
{% set optional_columns = (["breakdown"] if breakdown else []) + (["amount"] if amount else []) + (["user_key"] if with_users else []) %}
{% set event_columns = [] if merges_attempts else ["event_micros", "match_mask"] + optional_columns %}
{% set attempt_values = {"user_group": "user_group", key: key} %}
{% set _ = attempt_values.update({"entry_date": "entry_date"} if entry_period else {}) %}
{% set _ = attempt_values.update({} if merges_attempts else {"entry_position": "position"}) %}
{% set _ = attempt_values.update({} if merges_attempts and window_micros is none else {"entry_micros": "event_micros"}) %}
with matches as {{ sql.not_materialized() }} (
    select {{ user }} as user_key, {{ macros.compact_key(user) }} as user_group,
        {% if holds_value %}
        held_value, {{ macros.compact_key("%s || chr(31) || held_value" % user) }} as held_key,
        {% endif %}
        {{ entry_period or "date" }} as entry_date, event_timestamp as event_micros,
        batch_page_id, batch_ordering_id, batch_event_index,
        case {% for step in step_predicates %}when {{ step }} then {{ loop.index }} {% endfor %}else {{ step_predicates | length + 1 }} end as first_step,
        {% for predicate in step_predicates + exclusion_predicates %}if({{ predicate }}, {{ 2 ** loop.revindex }}, 0) + {% endfor %}if({{ is_entry }}, 1, 0) as match_mask,
        {{ "if(%s, %s, '')" % (is_breakdown_step, breakdown) if breakdown else "''" }} as breakdown,
        {{ amount or 0 }} as amount
    from {{ events }}
    where {{ is_relevant }} and {{ user }} is not null and {{ user_partition }}
),
step_events as {{ macros.materialized() }} (
    select {{ (["user_group", key, "event_micros", "match_mask"] + (["entry_date"] if entry_period else []) + optional_columns) | unique | join(", ") }},
        {% if packs_position %}
        {{ macros.pack_position() }}
        {% else %}
        {# Events that are still tied after the last of these columns are interchangeable. #}
        row_number() over (
            partition by user_group
            order by event_micros, batch_page_id nulls first, batch_ordering_id nulls first, batch_event_index nulls first,
                first_step, match_mask{{ ", breakdown" if breakdown }}{{ ", amount" if amount }}{{ ", held_value" if holds_value }}{{ ", entry_date" if entry_period }}
        )
        {% endif %} as position
    from matches
),
entries as {{ macros.materialized() }} (
    select {{ steps.entry_step }} as step, {% for name, value in attempt_values.items() %}{{ value }} as {{ name }}, {% endfor %}

        {{ "min(position)" if merges_attempts else "position" }} as position{% for name in event_columns %}, {{ name }}{% endfor %}

    from step_events
    where (match_mask & 1) <> 0
    {% if merges_attempts %}
    group by {{ attempt_values | join(", ") }}
    {% endif %}
),
{{ macros.match_steps(steps.list_transitions(), key, attempt_values | list, event_columns, window_micros) }}
