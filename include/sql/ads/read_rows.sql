-- One row per stored row that matches a row filter: the cells of its key, as text that no session setting affects,
-- and an expression.
select array(select jsonb_array_elements_text(jsonb_build_array({key}))), {expression}
from {table} as stored
where {row_condition};
