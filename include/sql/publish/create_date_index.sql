-- The keys start with a step or an account, so without this index, reading one date can scan the whole history.
create index if not exists {index} on {table} ({column});
