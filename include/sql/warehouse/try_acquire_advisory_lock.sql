-- One row: whether the lock of acquire_advisory_lock.sql was acquired, without waiting.
select pg_try_advisory_xact_lock(hashtextextended(%(name)s, 0)) as is_acquired;
