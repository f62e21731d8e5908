-- Grain: one row per stored date, with the version that each of its post-load steps processed.
select days.date, days.source_table, days.version, days.store_mark, days.loaded_at,
    days.store_format, days.source_complete, days.rejected_version, days.events, days.duplicates,
    coalesce(jsonb_object_agg(steps.name, steps.version) filter (where name is not null), '{}') as post_load_versions
from export_days as days
left join export_follow_ups as steps using (date)
group by days.date
