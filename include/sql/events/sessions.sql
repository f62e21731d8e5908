-- Grain: one row per session whose first event is on the given date. The input also has the dates around it.
{% set counted_events = {
    "page_views": "page_view", "screen_views": "screen_view", "item_views": "view_item",
    "add_to_carts": "add_to_cart", "checkouts": "begin_checkout",
} %}
{% set attributes = {
    "session_number": "session_number", "source": "session_source", "medium": "session_medium",
    "campaign_name": "session_campaign_name", "default_channel_group": "session_default_channel_group",
    "platform": "platform", "device_category": "device_category", "country": "country",
} %}
with totals as (
    select user_pseudo_id, session_id, max(user_id) as user_id,
        min(event_timestamp) as first_micros,
        max(event_timestamp) as last_micros,
        min(if(event_name = 'page_view', event_timestamp, null)) as first_view_micros,
        max(if(event_name = 'page_view', event_timestamp, null)) as last_view_micros,
        max(session_engaged) as engaged,
        sum(engagement_time_msec) as engagement_msec,
        count(*) as event_count,
        {% for column, event_name in counted_events.items() %}
        count(if(event_name = '{{ event_name }}', 1, null)) as {{ column }},
        {% endfor %}
        max(provisional) as provisional,
        min(store_format is not null) as has_added_columns
    from {{ events }}
    where user_pseudo_id is not null and session_id is not null
    group by 1, 2
    having min(date) = {{ day | quote_date }}
),
{# Ordered aggregates are expensive, so they see only the events at a session's boundaries. #}
boundaries as (
    select user_pseudo_id, session_id,
        {% for column, event_column in attributes.items() %}
        max(if(event_timestamp = first_micros, event.{{ event_column }}, null)) as {{ column }},
        {% endfor %}
        max(event_timestamp = first_micros and session_source_guessed) as source_guessed,
        {{ sql.aggregate_event_value("page_path", "event_name = 'page_view' and event_timestamp = first_view_micros") }} as landing_page,
        {{ sql.aggregate_event_value("page_path", "event_name = 'page_view' and event_timestamp = last_view_micros", is_last=true) }} as exit_page
    from {{ events }} as event
    join totals using (user_pseudo_id, session_id)
    where date >= {{ day | quote_date }}
        and (event_timestamp = first_micros or event_name = 'page_view' and event_timestamp in (first_view_micros, last_view_micros))
    group by 1, 2
),
{# A user's repeated transaction id counts once, at its first event. #}
purchases as (
    select user_pseudo_id, session_id, count(if(event_name = 'purchase', 1, null)) as transactions, sum(purchase_revenue_usd) as revenue_usd
    from (
        select user_pseudo_id, session_id, event_name, purchase_revenue_usd,
            coalesce(transaction_id, '') in ('', '(not set)') or 1 = row_number() over (
                partition by user_pseudo_id, transaction_id
                order by event_timestamp, batch_page_id, batch_ordering_id, batch_event_index, session_id, purchase_revenue_usd
            ) as is_counted
        from {{ events }}
        where event_name in ('purchase', 'in_app_purchase') and user_pseudo_id is not null
    )
    where is_counted
    group by 1, 2
)
select
    {{ day | quote_date }} as date,
    user_pseudo_id,
    session_id,
    user_id,
    {{ sql.micros_to_timestamp("first_micros") }} as started_at,
    cast((last_micros - first_micros) / 1e6 as {{ sql.float() }}) as duration_seconds,
    if(has_added_columns, engaged, null) as engaged,
    if(has_added_columns, cast(coalesce(engagement_msec, 0) / 1e3 as {{ sql.float() }}), null) as engagement_seconds,
    landing_page,
    exit_page,
    {{ attributes | join(", ") }},
    event_count as events,
    {{ counted_events | join(", ") }},
    coalesce(transactions, 0) as transactions,
    if(has_added_columns, coalesce(revenue_usd, 0), null) as revenue_usd,
    provisional,
    source_guessed,
    cast(if(has_added_columns, {{ store_format }}, null) as int64) as store_format
from totals
join boundaries using (user_pseudo_id, session_id)
left join purchases using (user_pseudo_id, session_id)
