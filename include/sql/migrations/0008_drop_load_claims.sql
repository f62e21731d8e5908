-- Backfill runs do not claim dates. The table held only coordination state, and no loaded data.
drop table load_claims;
