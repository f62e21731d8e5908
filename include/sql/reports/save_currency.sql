-- Upserts the currency in which the report is loaded on one property.
insert into ga4_report_state (table_name, property_id, currency)
values (%(table_name)s, %(property_id)s, %(currency)s)
on conflict (table_name, property_id) do update set currency = excluded.currency;
