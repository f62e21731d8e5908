-- One row per property whose quota GA has reported, or for which it has rejected a request.
select property_id, quota_remaining, quota_read_at, quota_error, quota_error_until
from ga4_properties
where quota_read_at is not null or quota_error is not null
order by property_id;
