-- Grain: one row per line of a CSV file that is neither blank nor a repeated header. Only DuckDB runs it.
{# A cell is null only if its line ends before it. The column after the last heading receives a surplus value. #}
{% set cells = [] %}
{% for index in range(header.cells | length + 1) %}{% set _ = cells.append("cell_%d" % index) %}{% endfor %}
{% set line = "concat_ws(%s, %s)" % (header.separator | quote_string, cells | join(", ")) %}
select
    {% for name, index in indexes.items() %}
    case
        when {{ cells[index] }} is null then error('the row "' || {{ line }} || '" has too few values')
        when trim({{ cells[-1] if header.cells[-1] else "concat(%s, %s)" % (cells[-2], cells[-1]) }}) <> ''
            then error('the row "' || {{ line }} || '" has a value under no heading')
        else regexp_replace(trim({{ cells[index] }}, e' \t\n' || chr(160)), {{ escaped_formula | quote_string }}, '\1')
    end as {{ name }},
    {% endfor %}
from read_csv(
    {{ file | quote_string }}, auto_detect = false, header = false,
    delim = {{ header.separator | quote_string }}, quote = '"', escape = '"', nullstr = e'\n', allow_quoted_nulls = false,
    null_padding = true, parallel = false, columns = { {% for cell in cells %}{{ cell }}: 'varchar', {% endfor %} }
)
where trim(concat({{ cells | join(", ") }})) <> ''
    and not ({% for heading in header.cells %}trim({{ cells[loop.index0] }}) is not distinct from {{ heading | quote_string }}{{ " and " if not loop.last }}{% endfor %})
