insert into export_days (
    date, source_table, provisional, events, events_without_user, duplicates, session_sources,
    source_modified_at, source_parts, version, store_mark, loaded_at, store_format, source_complete
)
values (
    %(date)s, %(source_table)s, %(provisional)s, %(events)s, %(events_without_user)s, %(duplicates)s,
    %(session_sources)s, %(source_modified_at)s, %(source_parts)s, %(version)s, %(store_version)s, %(loaded_at)s,
    %(store_format)s, %(source_complete)s
)
on conflict (date) do update
set (source_table, provisional, events, events_without_user, duplicates, session_sources,
    source_modified_at, source_parts, version, store_mark, loaded_at, store_format, source_complete, rejected_version)
    = (excluded.source_table, excluded.provisional, excluded.events, excluded.events_without_user, excluded.duplicates,
    excluded.session_sources, excluded.source_modified_at, excluded.source_parts, excluded.version,
    excluded.store_mark, excluded.loaded_at, excluded.store_format, excluded.source_complete, null)
