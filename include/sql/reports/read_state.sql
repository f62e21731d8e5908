-- At most one row: the report's state on one property.
select currency, exact_ranges from ga4_report_state where table_name = %(table_name)s and property_id = %(property_id)s;
