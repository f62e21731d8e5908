-- Upserts the ranges of a snapshot whose stored rows are exact and final.
insert into ga4_report_state (table_name, property_id, exact_ranges)
values (%(table_name)s, %(property_id)s, %(exact_ranges)s)
on conflict (table_name, property_id) do update set exact_ranges = excluded.exact_ranges;
