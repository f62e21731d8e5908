-- Acquires the lock that ALTER TABLE needs. New readers queue behind this request, so it must not wait long.
select set_config('webfunnel.lock_timeout', current_setting('lock_timeout'), true);
set local lock_timeout = {timeout_ms};
lock table {table} in access exclusive mode;
select set_config('lock_timeout', current_setting('webfunnel.lock_timeout'), true);
