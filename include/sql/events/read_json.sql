-- Grain: one row per JSON object. DuckDB only.
{% macro build_text_struct(names) %}struct({% for name in names.split() %}"{{ name }}" varchar{{ ", " if not loop.last }}{% endfor %}){% endmacro %}
{% set pairs = 'struct(key varchar, value struct(string_value varchar, int_value bigint, float_value double, double_value double))[]' %}
{% set campaign = build_text_struct("campaign_id campaign_name source medium default_channel_group") %}
{% set schemas = {
    "events": {
        "event_date": "varchar", "event_timestamp": "varchar", "event_name": "varchar", "event_params": pairs,
        "user_id": "varchar", "user_pseudo_id": "varchar", "user_properties": pairs,
        "batch_page_id": "bigint", "batch_ordering_id": "bigint", "batch_event_index": "bigint",
        "stream_id": "varchar", "platform": "varchar",
        "device": "struct(category varchar, operating_system varchar, language varchar, web_info %s)"
            % build_text_struct("browser hostname"),
        "geo": build_text_struct("country region city"),
        "traffic_source": build_text_struct("name medium source"),
        "collected_traffic_source": build_text_struct("manual_source manual_medium manual_campaign_name gclid dclid srsltid"),
        "session_traffic_source_last_click": "struct(cross_channel_campaign %s, manual_campaign %s, google_ads_campaign %s)"
            % (campaign, campaign, build_text_struct("customer_id campaign_id campaign_name ad_group_id")),
        "app_info": build_text_struct("id version"),
        "ecommerce": "struct(transaction_id varchar, purchase_revenue double, purchase_revenue_in_usd double)",
        "items": "struct(%s, item_params %s)[]" % (item_fields | join(", "), pairs),
        "event_value_in_usd": "double", "event_previous_timestamp": "bigint",
        "event_bundle_sequence_id": "bigint", "event_server_timestamp_offset": "bigint",
    },
    "users": {
        "user_id": "varchar", "pseudo_user_id": "varchar", "stream_id": "varchar",
        "device": build_text_struct("category operating_system"),
        "geo": build_text_struct("country region city"),
        "user_properties": "struct(key varchar, value %s)[]" % build_text_struct("string_value user_property_name"),
    },
} %}
{% set columns = dict(schemas.get(schema_name, {})) %}
{# Flattened tables have other scalar columns. A record that was saved as text must be seen as text, to be rejected. #}
{% for name in scalar_keys if columns.get(name, "struct").startswith("struct") %}
{% set _ = columns.update({name: "varchar"}) %}
{% endfor %}
select
    {% for name in columns %}
    {% if name in hive_values %}
    coalesce(fields.{{ name }}, {{ hive_values[name] | quote_string }}) as {{ name }},
    {% elif name == "event_timestamp" %}
    coalesce(try_cast(fields.{{ name }} as bigint), epoch_us(try_cast(fields.{{ name }} as timestamp))) as {{ name }},
    {% else %}
    fields."{{ name }}",
    {% endif %}
    {% endfor %}
    -- Rows that differ only in fields that are not read are not duplicates.
    _row_hash
from (
    select from_json(json, {{ ("" ~ columns | tojson) | quote_string }}) as fields, hash(json_normalize(json)) as _row_hash
    from {{ rows }}
)
