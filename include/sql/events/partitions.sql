-- Grain: one row per stored date. BigQuery only. A query on the table itself would be billed for every partition.
select partition_id, total_rows
from `{{ dataset }}.INFORMATION_SCHEMA.PARTITIONS`
where table_name = {{ table | quote_string }} and total_rows > 0 and not starts_with(partition_id, '__')
order by partition_id
