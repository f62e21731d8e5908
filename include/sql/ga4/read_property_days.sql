-- One row per date in the range on which the property had visitors in an earlier response.
select date, visitors from ga4_property_days where property_id = %(property_id)s and date between %(first)s and %(last)s;
