{# The fragments that differ by engine, in BigQuery's dialect. duckdb.sql has the same ones. #}

{% macro float() %}float64{% endmacro %}
{% macro try_cast(value, type) %}safe_cast({{ value }} as {{ type }}){% endmacro %}
{% macro matches_regex(value, pattern) %}regexp_contains({{ value }}, {{ pattern | quote_string }}){% endmacro %}
{% macro extract(value, pattern) %}regexp_extract({{ value }}, {{ pattern | quote_string }}){% endmacro %}
{% macro substring_before(value, delimiter) %}split({{ value }}, {{ delimiter | quote_string }})[safe_offset(0)]{% endmacro %}
{% macro parse_date(value) %}parse_date('%Y%m%d', {{ value }}){% endmacro %}
{% macro micros_to_timestamp(micros) %}timestamp_micros({{ micros }}){% endmacro %}
{% macro get_element(list, index) %}{{ list }}[safe_offset({{ index }})]{% endmacro %}
{% macro unnest_as(list, name) %}unnest({{ list }}) as {{ name }}{% endmacro %}
{% macro record(fields) %}struct({% for name in fields %}{{ name }} as {{ name }}{{ ", " if not loop.last }}{% endfor %}){% endmacro %}
{% macro not_materialized() %}{% endmacro %}
{% macro record_list_type(fields) %}array<struct<{{ fields | join(", ") }}>>{% endmacro %}
{% macro hash_text(value) %}to_hex(sha256({{ value }})){% endmacro %}

{# Decodes a URL's percent escapes. #}
{% macro decode_url(value) %}
(
    select string_agg(
        if(starts_with(token, '%') and length(token) > 1, safe_convert_bytes_to_string(from_hex(replace(token, '%', ''))), token),
        '' order by token_index
    )
    from unnest(regexp_extract_all({{ value }}, '(?:%[0-9a-fA-F]{2})+|[^%]+|%')) as token with offset as token_index
)
{%- endmacro %}

{# A list of records, built from `list`. The expressions of `fields` refer to its element as `element`. #}
{% macro build_records(list, element, fields) %}
array(
    select as struct {% for name, value in fields.items() %}{{ value }} as {{ name }}{{ ", " if not loop.last }}{% endfor %}

    from unnest({{ list }}) as {{ element }} with offset as element_index
    order by element_index
)
{%- endmacro %}

{# A list of {key, value}, built from `list`. `key`, `value` and `keep` refer to its element as `entry`. #}
{% macro build_pairs(list, key, value, keep="true") %}
array(
    select as struct {{ key }} as key, {{ value }} as value
    from unnest({{ list }}) as entry with offset as item_index
    where {{ keep }}
    order by item_index
)
{%- endmacro %}

{% macro build_empty_pairs() %}array(select as struct '' as key, '' as value limit 0){% endmacro %}

{# The value of the first pair that has `key`. `keys`, from `list_keys`, speeds up DuckDB when there are many lookups. #}
{% macro list_keys(pairs) %}null{% endmacro %}
{% macro lookup(pairs, key, keys=none) %}
(select pair.value from unnest({{ pairs }}) as pair with offset as item_index where pair.key = {{ key | quote_string }} order by item_index limit 1)
{%- endmacro %}

{# An aggregate: the list of a group's first `count` values, sorted by `order`. #}
{% macro aggregate_first_values(value, order, count) %}array_agg({{ value }} order by {{ order | join(", ") }} limit {{ count }}){% endmacro %}

{# An aggregate: the non-null `value` of the first or last event that meets `condition`. `value` itself breaks ties. #}
{% macro aggregate_event_value(value, condition="true", is_last=false) %}
{% set value, direction = "if(%s, %s, null)" % (condition, value), " desc" if is_last else "" %}
array_agg(
    struct({{ value }} as value)
    order by {{ value }} is null, event_timestamp{{ direction }},
        {% for name in ("batch_page_id", "batch_ordering_id", "batch_event_index") %}coalesce({{ name }}, -1){{ direction }}, {% endfor %}{{ value }}{{ direction }}
    limit 1
)[safe_offset(0)].value
{%- endmacro %}

{# The rows without exact duplicates. Duplicates must have equal values in the `key` columns. #}
{% macro select_distinct_rows(table, key) %}
select shard.* from {{ table }} as shard
where true
qualify row_number() over (partition by {{ key | join(", ") }}, md5(to_json_string(shard))) = 1
{%- endmacro %}
