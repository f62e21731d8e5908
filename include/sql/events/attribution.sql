-- Grain: one row per model and value, with its share of the conversions and of their revenue.
{% set conversion_key = "user_key, conversion_micros, conversion_session, conversion_value" %}
with conversions as (
    select {{ user }} as user_key, event_timestamp as conversion_micros, {{ session }} as conversion_session,
        {{ value }} as conversion_value, count(*) as conversion_count, sum({{ amount }}) as revenue
    from {{ events }}
    where {{ is_conversion }} and not is_repeated_transaction and date >= {{ first_day | quote_date }}
    group by 1, 2, 3, 4
),
{# A touch is a session of a user who converted, with the value at its first event. #}
touches as (
    select {{ user }} as touch_user, {{ session }} as touch_session, min(event_timestamp) as touch_micros,
        {{ macros.first_by(value, event_order + [value]) }} as touch_value,
        {{ macros.first_by("coalesce(%s, '(direct)') = '(direct)'" % source, event_order + [value]) }} as is_direct
    from {{ events }}
    where {{ session }} is not null and {{ user }} in (select user_key from conversions)
    group by 1, 2
),
{# A conversion without a touch keeps one row, with its own value, so that no credit is lost. #}
paths as (
    select coalesce(touch_value, conversion_value) as value, conversion_count, revenue,
        if(row_number() over (partition by {{ conversion_key }} order by touch_micros, touch_session) = 1, 1, 0) as share_first,
        if(row_number() over (partition by {{ conversion_key }} order by is_direct, touch_micros desc, touch_session desc) = 1, 1, 0)
            as share_last_non_direct,
        1 / count(*) over (partition by {{ conversion_key }}) as share_linear
    from conversions
    left join touches on touch_user = user_key and touch_micros <= conversion_micros
        and (touch_micros >= conversion_micros - {{ lookback_micros }} or touch_session = conversion_session)
)
select model, value, sum(share * conversion_count) as conversions, sum(share * revenue) as revenue
from (
    select *, case model {% for model in models %}when '{{ model }}' then share_{{ model }} {% endfor %}end as share
    from paths cross join {{ sql.unnest_as(models | list, "model") }}
)
where share > 0
group by 1, 2
