-- One row: the stored default history start, or else the provided one.
select coalesce((select history_start from load_defaults), %(default)s) as history_start;
