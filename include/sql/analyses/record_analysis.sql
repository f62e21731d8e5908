insert into analyses (
    analysis, kind, source, split_by, first_day, last_day, provisional, missing_fields, notes, version, definition
)
values (
    %(analysis)s, %(kind)s, %(source)s, %(split_by)s, %(first_day)s, %(last_day)s, %(provisional)s, %(missing_fields)s,
    %(notes)s, %(version)s, %(definition)s
)
on conflict (analysis) do update
set (kind, source, split_by, first_day, last_day, provisional, missing_fields, notes, version, definition, loaded_at) = (
    excluded.kind, excluded.source, excluded.split_by, excluded.first_day, excluded.last_day, excluded.provisional,
    excluded.missing_fields, excluded.notes, excluded.version, excluded.definition, now()
)
