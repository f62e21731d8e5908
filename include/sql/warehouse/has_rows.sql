-- One row: whether any row of the table matches the row filter.
select exists (select from {table} as stored where {row_condition});
