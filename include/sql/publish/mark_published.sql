-- Changes are marked by id: one that committed after the snapshot may have a lower id, and must remain pending.
with published_changes as (
    update redshift_due set published_to = published_to || %(destination)s::text where change_id = any(%(change_ids)s)
)
update redshift_tables set version = %(version)s, published_at = now()
where table_name = %(name)s and destination = %(destination)s;
