-- Creates a table whose columns are defined by the settings.
create table {table} ({columns}, loaded_at timestamptz not null default now());
