-- Stores why GA4 rejected a request, and when the quota is expected to be available again.
update ga4_properties
set quota_error = %(cause)s, quota_error_until = %(until)s
where property_id = %(property_id)s;
