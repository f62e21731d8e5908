-- A later loaded_at changes the date's load version, which makes everything that is derived from it pending.
update export_days
set loaded_at = greatest(%(now)s, loaded_at + interval '1 millisecond'),
    events = coalesce(%(events)s, events),
    events_without_user = coalesce(%(events_without_user)s, events_without_user)
where date = %(date)s
