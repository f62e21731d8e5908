def insert_export_day(funnel, day, *, provisional):
    funnel.execute_sql(
        "insert into export_days (date, provisional, source_table, events, events_without_user, duplicates, "
        "session_sources, source_modified_at, version, loaded_at) "
        "values (%s, %s, '', 1, 0, 0, 'last_click', now(), '', now())",
        *(day, provisional),
    )
