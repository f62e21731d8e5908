{# The fragments that only analyses need, in DuckDB's dialect. analyses_bigquery.sql documents those that both have. #}

{% macro materialized() %}materialized{% endmacro %}
{% macro first_by(value, order) %}arg_min({{ value }}, row({{ order | join(", ") }})){% endmacro %}

{% macro aggregate_last_values(value, order, count) %}arg_max({{ value }}, row({{ order | join(", ") }}), {{ count }}){% endmacro %}

{# Among 10 million users, the probability that any two have the same 64-bit hash is 3 in a million. #}
{% macro compact_key(value) %}hash({{ value }}){% endmacro %}

{% macro map_items(value, condition) %}[{{ value }} for item in if(len(items) > 0, items, [items[1]]) if {{ condition }}]{% endmacro %}
{% macro has_item(condition) %}(len({{ map_items("1", condition) }}) > 0){% endmacro %}
{% macro sum_items(value, condition) %}list_sum({{ map_items(value, condition) }}){% endmacro %}
{% macro filter_items(condition) %}[item for item in items if {{ condition }}]{% endmacro %}
{% macro list_distinct_item_values(value, condition) %}list_distinct({{ map_items(value, condition) }}){% endmacro %}
{% macro get_first_item_value(value, condition) %}{{ map_items(value, condition) }}[1]{% endmacro %}

{# An event's order columns and `first_step` as one 128-bit integer, which is much cheaper than numbering the events. #}
{% macro pack_position() %}
event_micros::uhugeint << 75 | (coalesce(batch_page_id + 1, 0)::uhugeint << 31)
    | (coalesce(batch_ordering_id + 1, 0) * 32768 + coalesce(batch_event_index + 1, 0) * 32 + first_step)::uhugeint
{%- endmacro %}

{# Returns a row if an event's order columns do not fit `pack_position`.
   There is one query per column, so that DuckDB can evaluate each from the Parquet statistics. #}
{% macro find_position_overflow(events) %}
{% for name, bits in {"event_timestamp": 53, "batch_page_id": 44, "batch_ordering_id": 16, "batch_event_index": 10}.items() %}
select 1 from {{ events }} where {{ name }} < 0 or {{ name }} >= {{ 2 ** bits - 1 }} {{ "limit 1" if loop.last else "union all" }}
{% endfor %}
{% endmacro %}

{# A hash join finds an attempt's next event fastest, but it is quadratic in the events of one key. Keys with more than
   about 300 events, such as bots, take an ASOF join instead. Both joins are exact, so the sample affects only speed. #}
{% macro match_steps(transitions, key, attempt_columns, event_columns, window_micros) %}
{% set in_window = "true" if window_micros is none else "candidate.event_micros <= attempt.entry_micros + %d" % window_micros %}
{% set attempt_key %}{% for name in attempt_columns %}attempt.{{ name }}, {% endfor %}{% endset %}
large_keys as materialized (
    select {{ key }} from step_events tablesample bernoulli(2 percent) group by all having count(*) > 6
),
{% for transition in transitions %}
{% set previous_rows = "entries" if transition.previous_step < transitions[0].step else "step_%d" % transition.previous_step %}
{% set attempts = "(from %s where %s)" % (previous_rows, transition.can_continue.format("match_mask")) %}
{% set candidates = "(from step_events where %s)" % transition.is_candidate.format("match_mask") %}
{% set is_next = "candidate.%s = attempt.%s and candidate.position %s attempt.position" % (key, key, ">=" if transition.includes_previous_event else ">") %}
step_{{ transition.step }} as materialized (
    select {{ transition.step }} as step, next_event.*{% for name in event_columns %}, event.{{ name }}{% endfor %}

    from (
        select {{ attempt_key }}min(candidate.position) as position
        from (from {{ attempts }} anti join large_keys using ({{ key }})) as attempt
        join {{ candidates }} as candidate on {{ is_next }} and {{ in_window }}
        group by all
        union all
        select {{ attempt_key }}candidate.position
        from (from {{ attempts }} semi join large_keys using ({{ key }})) as attempt
        asof join (from {{ candidates }} semi join large_keys using ({{ key }})) as candidate on {{ is_next }}
        where {{ in_window }}
    ) as next_event
    {% if event_columns %}
    join {{ candidates }} as event using ({{ key }}, position)
    where {{ transition.is_match.format("event.match_mask") }}
    {% endif %}
),
{% endfor %}
reached_steps as (
    from entries{% for transition in transitions %} union all by name from step_{{ transition.step }}{% endfor %}

)
{%- endmacro %}

{% macro summarize_with_percentiles(rows, groups, aggregates, value) %}
select {{ groups }}, {{ aggregates }}, quantile_cont({{ value }}, 0.5), quantile_cont({{ value }}, 0.9)
from {{ rows }}
group by {{ groups }}
{%- endmacro %}
