-- Stores the default history start, unless one is stored already.
insert into load_defaults (history_start) values (%(default)s) on conflict do nothing;
