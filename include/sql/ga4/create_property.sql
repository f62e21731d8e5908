-- Creates the property's row if it is missing.
insert into ga4_properties (property_id) values (%(property_id)s) on conflict do nothing;
