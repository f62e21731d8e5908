-- One row per other session that holds a lock on the table, oldest first. Another user's state may be hidden.
select pid, usename, application_name, state
from pg_stat_activity
where pid <> pg_backend_pid() and datname = current_database()
    and pid in (select pid from pg_locks where granted and relation = to_regclass(quote_ident({name})))
order by xact_start;
