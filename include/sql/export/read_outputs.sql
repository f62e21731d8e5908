-- Grain: one row per post-load step and date that has a partition in the event store.
select store_table, name, date, row_count from export_follow_ups where store_table is not null
