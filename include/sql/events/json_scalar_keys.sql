-- Grain: one row per top-level key that has a scalar value in the first rows of JSON files. DuckDB only.
select distinct entry.key
from (from {{ rows }} limit {{ row_count }}) as sample, json_each(sample.json) as entry
where entry.type not in ('OBJECT', 'ARRAY', 'NULL') and regexp_full_match(entry.key, '[a-z][a-z0-9_]*')
order by 1
