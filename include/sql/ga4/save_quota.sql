-- Stores the remaining quota of each bucket, from the latest response.
update ga4_properties
set quota_remaining = %(remaining)s, quota_read_at = %(now)s, quota_error = null, quota_error_until = null
where property_id = %(property_id)s;
