-- Settings that last one transaction, because behind a transaction pooler the next one may run in another session.
set local search_path = {schema};
set local datestyle = iso;
-- A transaction that holds a lock is idle while its task waits for another service.
set local idle_in_transaction_session_timeout = 0;
