{# The fragments that differ by engine, in DuckDB's dialect. bigquery.sql documents those that both have. #}

{% macro float() %}double{% endmacro %}
{% macro try_cast(value, type) %}try_cast({{ value }} as {{ type }}){% endmacro %}
{% macro matches_regex(value, pattern) %}regexp_matches({{ value }}, {{ pattern | quote_string }}){% endmacro %}
{% macro extract(value, pattern) %}regexp_extract({{ value }}, {{ pattern | quote_string }}, 1){% endmacro %}
{% macro substring_before(value, delimiter) %}split_part({{ value }}, {{ delimiter | quote_string }}, 1){% endmacro %}
{% macro parse_date(value) %}strptime({{ value }}, '%Y%m%d')::date{% endmacro %}
{% macro micros_to_timestamp(micros) %}make_timestamptz({{ micros }}){% endmacro %}
{% macro get_element(list, index) %}{{ list }}[{{ index + 1 }}]{% endmacro %}
{% macro unnest_as(list, name) %}unnest({{ list }}) as {{ name }}_items({{ name }}){% endmacro %}
{% macro record(fields) %}struct_pack({{ fields | join(", ") }}){% endmacro %}
{% macro not_materialized() %}not materialized{% endmacro %}
{% macro record_list_type(fields) %}struct({{ fields | join(", ") }})[]{% endmacro %}
{% macro hash_text(value) %}sha256({{ value }}){% endmacro %}
{% macro decode_url(value) %}try(url_decode({{ value }})){% endmacro %}

{% macro build_records(list, element, fields) %}
coalesce([struct_pack({% for name, value in fields.items() %}{{ name }} := {{ value }}{{ ", " if not loop.last }}{% endfor %}) for {{ element }} in {{ list }}], [])
{%- endmacro %}

{% macro build_pairs(list, key, value, keep=none) %}
coalesce([{key: {{ key }}, value: {{ value }}} for entry in {{ list }}{{ " if " ~ keep if keep }}], [])
{%- endmacro %}

{% macro build_empty_pairs() %}[]::struct(key varchar, value varchar)[]{% endmacro %}

{% macro list_keys(pairs) %}[pair.key::varchar for pair in {{ pairs }}]{% endmacro %}

{% macro lookup(pairs, key, keys=none) %}
{{ pairs }}[list_position({{ keys or list_keys(pairs) }}, {{ key | quote_string }})].value
{%- endmacro %}

{% macro aggregate_first_values(value, order, count) %}arg_min({{ value }}, row({{ order | join(", ") }}), {{ count }}){% endmacro %}

{% macro aggregate_event_value(value, condition="true", is_last=false) %}
{{ "arg_max" if is_last else "arg_min" }}({{ value }}, row(
    event_timestamp, coalesce(batch_page_id, -1), coalesce(batch_ordering_id, -1), coalesce(batch_event_index, -1), {{ value }}
)) filter (where {{ condition }})
{%- endmacro %}

{# Only rows whose key is repeated are compared in full, so that the others can be streamed. #}
{% macro select_distinct_rows(table, key) %}
{% set key_hash = "hash(%s)" % key | join(", ") %}
with repeated_keys as materialized (select {{ key_hash }} as key_hash from {{ table }} group by key_hash having count(*) > 1)
select * from {{ table }} anti join repeated_keys on {{ key_hash }} = key_hash
union all
select distinct * from {{ table }} semi join repeated_keys on {{ key_hash }} = key_hash
{%- endmacro %}
