-- Grain: one row per user, entry period, and step that the user's deepest attempt reached.
{% set user_columns = "user_group, entry_date" if entry_period else "user_group" %}
{% set deepest_first = ["-required_step_count", "-step_count", "entry_position"] %}
{% set is_unordered = spec.order == "any" %}
{% include "funnel.sql" %},
attempts as (
    select {{ user_columns }}, entry_position, count(*) as step_count,
        {{ "count(if(step in (%s), 1, null))" % steps.required | join(", ") if steps.optional else "count(*)" }} as required_step_count,
        {{ "max(if(step = %d, breakdown, null))" % by_step if breakdown else "cast(null as string)" }} as attempt_breakdown
    from reached_steps
    group by {{ user_columns }}, entry_position
),
deepest_attempts as (
    select {{ user_columns }}, {{ macros.first_by("entry_position", deepest_first) }} as entry_position,
        {% if breakdown %}
        coalesce(
            {{ macros.first_by("attempt_breakdown", deepest_first if spec.by_attempt == "deepest" else ["entry_position"]) }},
            {{ not_reached_label | quote_string }}
        )
        {% else %}
        cast(null as string)
        {% endif %} as user_breakdown
    from attempts
    group by {{ user_columns }}
),
user_steps as (
    select user_group, {{ "entry_date" if entry_period else "cast(null as date)" }} as entry_date, user_breakdown as breakdown,
        {# In any order, row N is the Nth step that the attempt reached. #}
        {{ "row_number() over (partition by %s order by position, step)" % user_columns if is_unordered else "step" }} as step,
        entry_micros, event_micros, {{ "amount" if amount else "0" }} as amount{{ ", user_key" if with_users }}
    from reached_steps join deepest_attempts using ({{ user_columns }}, entry_position)
    where step > 0
)
select *
    {% if with_users %},
    max(step) over (partition by {{ user_columns }}) as furthest_step
    {% elif spec.times %},
    (event_micros - max(if(step in ({{ steps.required | join(", ") }}), event_micros, null)) over (
        partition by {{ user_columns }} order by step rows between unbounded preceding and 1 preceding
    )) / 1e6 as seconds
    {% endif %}

from user_steps
{% if user_selection %}
{% set reached_step, missed_step = user_selection %}
where true
qualify max(step = {{ reached_step }}) over (partition by {{ user_columns }})
    {{ "and not max(step = %d) over (partition by %s)" % (missed_step, user_columns) if missed_step }}
{% endif %}
