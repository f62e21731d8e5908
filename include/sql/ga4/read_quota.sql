-- One row if the property has a row: its quota state. It takes no row lock, as a request follows in its transaction.
select quota_remaining, quota_read_at, server_errors from ga4_properties where property_id = %(property_id)s;
