-- One row if the property's time zone is cached.
select time_zone from ga4_properties where property_id = %(property_id)s and time_zone is not null;
