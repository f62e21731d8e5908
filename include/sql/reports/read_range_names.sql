-- One row per named date range in the table.
select distinct date_range from {table};
