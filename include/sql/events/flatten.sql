-- Grain: one row per distinct row of the shard.
{# `cast_field` returns a typed null for a field that the shard lacks. An empty `selected_columns` selects all. #}
{% from "channel_group.sql" import derive_channel_group %}
{% set LAST_CLICK = "session_traffic_source_last_click" %}

{% macro format_number(number) %}regexp_replace(cast({{ number }} as string), {{ '\\.0$' | quote_string }}, ''){% endmacro %}

{% macro cast_value(list, name, type="string") %}{{ cast_field(list ~ ".value." ~ name, type, "entry.value." ~ name) }}{% endmacro %}

{# `reference` is the SQL of `list`, if that is nested in another list. #}
{% macro flatten_pairs(list, reference=none) %}
{% if has_field(list ~ ".key") %}
{% set value %}
coalesce(
    {{ cast_value(list, "string_value") }},
    cast({{ cast_value(list, "int_value", "int64") }} as string),
    {{ format_number(cast_value(list, "double_value")) }},
    {{ format_number(cast_value(list, "float_value")) }}
)
{%- endset %}
{{ sql.build_pairs(reference or list, "cast(entry.key as string)", value) }}
{%- else %}
{{ sql.build_empty_pairs() }}
{%- endif %}
{% endmacro %}

{% macro flatten_items() %}
{% if has_items %}
{% set fields = {} %}
{% for name, (export_name, type) in item_fields.items() %}
{% set _ = fields.update({name: cast_field("items." ~ export_name, format_type(type), "item." ~ export_name)}) %}
{% endfor %}
{{ sql.build_records("items", "item", dict(fields, params=flatten_pairs("items.item_params", "item.item_params"))) }}
{%- else %}
cast([] as {{ format_type("items") }})
{%- endif %}
{% endmacro %}

{# A table that another tool has flattened has its parameters as columns. #}
{% macro get_param(key) %}
{% set value = sql.lookup("all_params", key, "param_keys") %}
{{ "coalesce(%s, %s)" % (value, format_number(key)) if has_field(key) else value }}
{%- endmacro %}

{% macro cast_integer(value) %}{{ sql.try_cast(value, "int64") }}{% endmacro %}

{# Older shards have the batch numbers as parameters. Reading `event_params` costs ten times as much as a column. #}
{% macro get_batch_number(name) %}
{% set parameter = cast_integer(sql.lookup("all_params", name, "param_keys")) %}
{{ cast_field(name, "int64") if has_batch_numbers else "coalesce(%s, %s)" % (cast_field(name, "int64"), parameter) }}
{%- endmacro %}

{% macro get_url_param(key) %}
{{ sql.decode_url("replace(nullif(%s, ''), '+', ' ')" % sql.extract("location", "[?&]%s=([^&#]*)" % key)) }}
{%- endmacro %}

{% macro get_tag(name, collected_name) %}
coalesce({{ cast_field("collected_traffic_source.manual_" ~ collected_name) }}, {{ get_param(name) }})
{%- endmacro %}

{% macro has_click_id(names) %}
(
    coalesce({% for name in names %}{{ cast_field("collected_traffic_source." ~ name) }}, {{ get_param(name) }}{{ ", " if not loop.last }}{% endfor %}) is not null
    or coalesce({{ sql.matches_regex("location", "[?&](?:%s)=[^&#]" % names | join("|")) }}, false)
)
{%- endmacro %}

{# Until late 2024 there is no cross_channel_campaign, and the manual_campaign of an ad click says google / organic. #}
{% macro get_last_click(name, ads_value=none) %}
coalesce(
    {{ cast_field(LAST_CLICK ~ ".cross_channel_campaign." ~ name) }},
    if(
        {{ cast_field(LAST_CLICK ~ ".cross_channel_campaign.source") }} is null
            and {{ cast_field(LAST_CLICK ~ ".google_ads_campaign.campaign_id") }} != '(not set)',
        {{ ads_value or cast_field(LAST_CLICK ~ ".google_ads_campaign." ~ name) }},
        {{ cast_field(LAST_CLICK ~ ".manual_campaign." ~ name) }}
    )
)
{%- endmacro %}

{# Without Google's last-click record, a session's source is inferred from its events. #}
{% macro get_session_attribute(name, default, last_click) %}
{% if infers_sources %}
if(is_inferred and visitor is not null and session is not null, coalesce(first_source.{{ name }}, {{ default }}), {{ last_click }})
{%- else %}
{{ last_click }}
{%- endif %}
{% endmacro %}

{% macro derive_channel(source, medium, campaign) %}
if(coalesce({{ source }}, {{ medium }}) is null, null, {{ derive_channel_group(
    sql, "lower(coalesce(%s, '(not set)'))" % source, "lower(coalesce(%s, '(not set)'))" % medium, "lower(coalesce(%s, ''))" % campaign
) }})
{%- endmacro %}

{% set google_channel = cast_field(LAST_CLICK ~ ".cross_channel_campaign.default_channel_group") %}
{% set columns = {
    "date": "day",
    "event_timestamp": cast_field("event_timestamp", "int64"),
    "batch_page_id": get_batch_number("batch_page_id"),
    "batch_ordering_id": get_batch_number("batch_ordering_id"),
    "batch_event_index": cast_field("batch_event_index", "int64"),
    "user_pseudo_id": "visitor",
    "user_id": "nullif(%s, '')" % cast_field("user_id"),
    "session_id": "session",
    "session_number": cast_integer(get_param("ga_session_number")),
    "event_name": "coalesce(%s, '(not set)')" % cast_field("event_name"),
    "page_location": "location",
    "page_path": sql.substring_before("path_and_query", "?"),
    "page_path_plus_query_string": "path_and_query",
    "page_title": get_param("page_title"),
    "page_referrer": get_param("page_referrer"),
    "host_name": "coalesce(%s, nullif(%s, ''))" % (
        cast_field("device.web_info.hostname"), sql.extract("location", "^[^/?#]*//(?:[^/?#]*@)?([^/?#:]*)")
    ),
    "device_category": cast_field("device.category"),
    "operating_system": cast_field("device.operating_system"),
    "browser": cast_field("device.web_info.browser"),
    "language_code": cast_field("device.language"),
    "country": cast_field("geo.country"),
    "region": cast_field("geo.region"),
    "city": cast_field("geo.city"),
    "platform": "case %s when 'WEB' then 'web' when 'IOS' then 'iOS' when 'ANDROID' then 'Android' end"
        % cast_field("platform"),
    "stream_id": cast_field("stream_id"),
    "first_user_source": cast_field("traffic_source.source"),
    "first_user_medium": cast_field("traffic_source.medium"),
    "first_user_campaign_name": cast_field("traffic_source.name"),
    "session_source": get_session_attribute("source", "'(direct)'", "click_source"),
    "session_medium": get_session_attribute("medium", "'(none)'", "click_medium"),
    "session_campaign_name": get_session_attribute("campaign_name", "'(direct)'", "click_campaign"),
    "session_campaign_id": get_last_click("campaign_id"),
    "session_default_channel_group": "coalesce(%s, %s)" % (google_channel, get_session_attribute(
        "channel_group", "'Direct'", derive_channel("click_source", "click_medium", "click_campaign")
    )),
    "session_google_ads_customer_id": cast_field(LAST_CLICK ~ ".google_ads_campaign.customer_id"),
    "session_google_ads_campaign_id": cast_field(LAST_CLICK ~ ".google_ads_campaign.campaign_id"),
    "session_google_ads_ad_group_id": cast_field(LAST_CLICK ~ ".google_ads_campaign.ad_group_id"),
    "transaction_id": cast_field("ecommerce.transaction_id"),
    "purchase_revenue": cast_field("ecommerce.purchase_revenue", sql.float()),
    "params": sql.build_pairs("all_params", "entry.key", "entry.value", "entry.key not in " ~ params_in_columns | quote_strings),
    "user_properties": flatten_pairs("user_properties"),
    "provisional": is_provisional,
    "session_source_guessed": "is_inferred",
    "purchase_revenue_usd": cast_field("ecommerce.purchase_revenue_in_usd", sql.float()),
    "currency_code": get_param("currency"),
    "items": flatten_items(),
    "app_id": cast_field("app_info.id"),
    "app_version": cast_field("app_info.version"),
    "screen_name": get_param("firebase_screen"),
    "screen_class": get_param("firebase_screen_class"),
    "engagement_time_msec": cast_integer(get_param("engagement_time_msec")),
    "session_engaged": "coalesce(%s = '1', false)" % get_param("session_engaged"),
    "channel_group_derived": google_channel ~ " is null",
    "store_format": "cast(%d as int64)" % store_format,
} %}

{% macro add_derived_columns(rows) %}
select *, '/' || {{ sql.substring_before("regexp_replace(location, '^(?:[^/?#]*//[^/?#]*)?/?', '')", "#") }} as path_and_query
from (
    select *, {{ get_param("page_location") }} as location, {{ get_param("ga_session_id") }} as session, {{ is_inferred }} as is_inferred
    from (
        select *,
            {{ day }} as day,
            nullif({{ cast_field("user_pseudo_id") }}, '') as visitor,
            {{ get_last_click("source", "'google'") }} as click_source,
            {{ get_last_click("medium", "'cpc'") }} as click_medium,
            {{ get_last_click("campaign_name") }} as click_campaign,
            {{ flatten_pairs("event_params") }} as all_params,
            {{ sql.list_keys("event_params" if has_field("event_params.key") else sql.build_empty_pairs()) }} as param_keys
        from {{ rows }}
    )
)
{%- endmacro %}

with distinct_rows as (
    {{ "select * from " ~ shard if keeps_duplicates else sql.select_distinct_rows(shard, duplicate_key) }}
),
events as (
    {{ add_derived_columns("distinct_rows") }}
){% if infers_sources %},
source_tags as (
    select day, visitor, session, event_timestamp,
        {{ has_click_id(["gclid", "gbraid", "wbraid"]) }} as is_ad,
        {{ has_click_id(["dclid"]) }} as is_display_ad,
        {{ has_click_id(["srsltid"]) }} as is_free_listing,
        {{ get_tag("source", "source") }} as tagged_source,
        {{ get_tag("medium", "medium") }} as tagged_medium,
        {{ get_tag("campaign", "campaign_name") }} as tagged_name,
        {% for name in ("source", "medium", "campaign") %}
        if(location like '%utm%', {{ get_url_param("utm_" ~ name) }}, null) as url_{{ name }}{{ "," if not loop.last }}
        {% endfor %}
    from ({{ add_derived_columns(shard) }})
    where is_inferred
),
event_sources as (
    select day, visitor, session, event_timestamp, not is_ad as is_unpaid,
        if(is_ad, 'google', coalesce(tagged_source, url_source, if(is_display_ad, 'dv360', 'google'))) as source,
        case
            when is_ad then 'cpc'
            when coalesce(tagged_source, url_source) is null then if(is_display_ad, 'cpm', 'organic')
            else coalesce(tagged_medium, url_medium, '(not set)')
        end as medium,
        coalesce(if(is_ad and tagged_name like '(%)', null, tagged_name), url_campaign, '(not set)') as campaign_name
    from source_tags
    where is_ad or is_display_ad or is_free_listing or coalesce(tagged_source, url_source) is not null
),
{# The first event with a campaign wins, else the first with a source. A name such as (organic) is not a campaign. #}
first_sources as (
    {% set attributes = ["source", "medium", "campaign_name"] %}
    {% set order = ["campaign_name like '(%)'", "event_timestamp", "is_unpaid"] + attributes %}
    select first_source_day, first_source_visitor, first_source_session, {{ sql.record(attributes + ["channel_group"]) }} as first_source
    from (
        select first_source_day, first_source_visitor, first_source_session, {% for name in attributes %}tags.{{ name }}, {% endfor %}

            {{ derive_channel("tags.source", "tags.medium", "tags.campaign_name") }} as channel_group
        from (
            select day as first_source_day, visitor as first_source_visitor, session as first_source_session,
                {{ sql.get_element(sql.aggregate_first_values(sql.record(attributes), order, 1), 0) }} as tags
            from event_sources
            group by 1, 2, 3
        )
    )
)
{% endif %}

select
    {% for name, value in columns.items() if not selected_columns or name in selected_columns %}
    {{ value }} as {{ name }}{{ "," if not loop.last }}
    {% endfor %}
from events
{% if infers_sources %}
left join first_sources on first_source_day = day and first_source_visitor = visitor and first_source_session = session
{% endif %}
