-- Each request in flight holds this shared lock until its transaction ends, so its holders can be counted.
-- The key has no schema, so all pipelines share the lock.
select pg_advisory_xact_lock_shared(%(key)s::int, 0);
