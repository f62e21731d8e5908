-- Caches the property's time zone and currency. The request that fetched them has created the row.
update ga4_properties
set time_zone = %(time_zone)s, currency = coalesce(%(currency)s, currency)
where property_id = %(property_id)s;
