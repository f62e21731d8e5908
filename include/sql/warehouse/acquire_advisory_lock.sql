-- The lock is released when the transaction ends, including when its worker is killed.
select pg_advisory_xact_lock(hashtextextended(%(name)s, 0));
