insert into export_suppressions (id_hash) select unnest(%(hashes)s::text[]) on conflict do nothing
