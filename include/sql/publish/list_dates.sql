-- One row per date that the table has rows for. A table without a date column has one row, with a null.
select distinct {date_column}::date from {table} order by 1;
