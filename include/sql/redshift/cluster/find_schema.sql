-- One row if the schema exists. "create schema if not exists" requires a privilege that a schema's owner may lack.
select 1 from pg_namespace where nspname = %s;
