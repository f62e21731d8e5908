{# The fragments that only analyses need, in BigQuery's dialect. analyses_duckdb.sql has the same ones. #}

{% macro materialized() %}{% endmacro %}

{# An aggregate: the first non-null `value` of a group, sorted by `order`, whose expressions are never null. #}
{% macro first_by(value, order) %}array_agg({{ value }} order by ({{ value }}) is null, {{ order | join(", ") }} limit 1)[safe_offset(0)]{% endmacro %}

{# An aggregate: the list of a group's last `count` values by `order`, last first. #}
{% macro aggregate_last_values(value, order, count) %}array_agg({{ value }} order by {{ order | join(" desc, ") }} desc limit {{ count }}){% endmacro %}

{# A cheaper key that identifies `value` in joins and groups. #}
{% macro compact_key(value) %}{{ value }}{% endmacro %}

{# In the macros over items, `value` and `condition` refer to `item`. An event without items has one null item. #}
{% macro unnest_items() %}unnest(if(array_length(items) > 0, items, [items[safe_offset(0)]])) as item{% endmacro %}
{% macro has_item(condition) %}exists(select 1 from {{ unnest_items() }} where {{ condition }}){% endmacro %}
{% macro sum_items(value, condition) %}(select sum({{ value }}) from unnest(items) as item where {{ condition }}){% endmacro %}
{% macro filter_items(condition) %}array(select item from unnest(items) as item with offset as item_offset where {{ condition }} order by item_offset){% endmacro %}
{% macro list_distinct_item_values(value, condition) %}array(select distinct {{ value }} from {{ unnest_items() }} where {{ condition }}){% endmacro %}
{% macro get_first_item_value(value, condition) %}
(select {{ value }} from {{ unnest_items() }} with offset as item_offset where {{ condition }} order by item_offset limit 1)
{%- endmacro %}

{# The common table expressions that lead from `entries` and `step_events` to `reached_steps`, which has one row per
   attempt and step reached: `step`, the `attempt_columns`, and the `position` and `event_columns` of the step's event.
   Steps share a value of the column `key`, and come at most `window_micros` after `entry_micros`.

   BigQuery evaluates a common table expression once per reference, so each step passes the earlier steps' rows on. #}
{% macro match_steps(transitions, key, attempt_columns, event_columns, window_micros) %}
{% for transition in transitions %}
up_to_step_{{ transition.step }} as (
    select if(is_next, {{ transition.step }}, attempt.step) as step,
        {% for name in attempt_columns %}attempt.{{ name }}, {% endfor %}

        {% for name in ["position"] + event_columns %}
        if(is_next, successor.event.{{ name }}, attempt.{{ name }}) as {{ name }}{{ "," if not loop.last }}
        {% endfor %}
    from {{ "entries" if loop.first else "up_to_step_%d" % loop.previtem.step }} as attempt
    cross join unnest([false, true]) as is_next
    left join (
        select {{ key }}, position, last_value(
            if({{ transition.is_candidate.format("match_mask") }}, struct({% for name in (["position", "event_micros", "match_mask"] + event_columns) | unique %}{{ name }} as {{ name }}{{ ", " if not loop.last }}{% endfor %}), null) ignore nulls
        ) over (
            partition by {{ key }} order by position desc
            rows between unbounded preceding and {{ "current row" if transition.includes_previous_event else "1 preceding" }}
        ) as event
        from step_events
    ) as successor on successor.{{ key }} = attempt.{{ key }} and successor.position = attempt.position
    where not is_next or (
        attempt.step = {{ transition.previous_step }} and {{ transition.can_continue.format("attempt.match_mask") }}
        and {{ transition.is_match.format("successor.event.match_mask") }}
        {{ "" if window_micros is none else "and successor.event.event_micros <= attempt.entry_micros + %d" % window_micros }}
    )
),
{% endfor %}
reached_steps as (select * from {{ "up_to_step_%d" % transitions[-1].step if transitions else "entries" }})
{%- endmacro %}

{# For each group: the `aggregates`, then the exact median and 90th percentile of `value`. #}
{% macro summarize_with_percentiles(rows, groups, aggregates, value) %}
select {{ groups }}, {{ aggregates }}, any_value(median) as median, any_value(p90) as p90
from (
    select *,
        percentile_cont({{ value }}, 0.5) over (partition by {{ groups }}) as median,
        percentile_cont({{ value }}, 0.9) over (partition by {{ groups }}) as p90
    from {{ rows }}
)
group by {{ groups }}
{%- endmacro %}
