-- Moves the matching rows to a new archive table.
create table {archive} as
with moved as (delete from {table} as stored where {row_condition} returning *)
select * from moved;
