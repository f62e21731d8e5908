-- A staging table with the target's column types. The larger work_mem lets the comparison join run in one batch.
set local work_mem = '64MB';
set local jit = off;
set local client_min_messages = warning;
drop table if exists pg_temp.incoming;
create temporary table incoming on commit drop as select {columns} from {table} with no data;
