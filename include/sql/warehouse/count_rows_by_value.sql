-- One row per listed value that the column has: its 1-based index in the list, and its row count. Reads only the key.
select array_position({values}, stored.{column}), count(*)
from {table} as stored
where {row_condition}
group by stored.{column};
