-- One row if the property's field catalog is cached, and was fetched at or after `since` unless that is null.
select catalogue -> 'dimensions' as dimensions, catalogue -> 'metrics' as metrics, catalogue -> 'aliases' as aliases
from ga4_properties
where property_id = %(property_id)s and catalogue_read_at >= coalesce(%(since)s::timestamptz, '-infinity');
