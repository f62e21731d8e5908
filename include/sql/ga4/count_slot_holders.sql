-- One row: the number of sessions that hold the lock of acquire_slot, including this one.
select count(*) as holder_count
from pg_locks
where locktype = 'advisory'
    and (classid, objid, objsubid) = (%(key)s::int::oid, 0, 2)
    and database = (select oid from pg_database where datname = current_database());
