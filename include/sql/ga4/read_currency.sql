-- One row if the property's currency is cached.
select currency from ga4_properties where property_id = %(property_id)s and currency is not null;
