-- One row. "create schema if not exists" requires the database's CREATE privilege, which a schema's owner may lack.
select exists (select from pg_namespace where nspname = %(schema)s) as schema_exists;
