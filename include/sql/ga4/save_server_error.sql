-- Appends a server error's time. Only the last hour's errors count, so older ones are dropped.
update ga4_properties
set server_errors = array(
    select error from unnest(server_errors) as error where error > %(now)s - interval '1 hour'
) || %(now)s
where property_id = %(property_id)s;
