-- One row: the first unused name for an archive of the table.
select archive
from generate_series(1, 9999) as number, concat(%(name)s::text, '__v', number) as archive
where to_regclass(quote_ident(archive)) is null
limit 1;
