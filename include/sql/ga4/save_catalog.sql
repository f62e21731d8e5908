-- Caches the property's field catalog. The request that fetched it has created the row.
update ga4_properties
set catalogue = %(catalog)s, catalogue_read_at = %(now)s
where property_id = %(property_id)s;
