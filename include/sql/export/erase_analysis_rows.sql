-- Deletes the rows of suppressed ids from a saved analyses' table. A value is an id only if the analysis is split by one.
delete from {table} as stored
where ({is_per_user} or analysis in (select analysis from analyses where split_by ~* 'user_?(pseudo_?)?id'))
    and exists (
        select
        from unnest(array['user_pseudo_id:', 'user_id:', 'device:']) as kinds (prefix)
        -- A breakdown joins several keys, and a session's key is its device's id, a dot and the session id.
        cross join unnest(
            string_to_array(stored.{column}, ' | ') || stored.{column}
            || case when {is_per_user} then substring(stored.{column} from '^(.*)[.][^.]*$') end
        ) as ids (id)
        join export_suppressions on id_hash = encode(sha256(convert_to(prefix || id, 'UTF8')), 'hex')
    )
