-- One row: the statement timeout of the connection's user, or 0 if it has none.
select extract(epoch from current_setting('statement_timeout')::interval)::float as seconds;
