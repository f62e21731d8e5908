-- The currency that GA4 last reported for the property. It is null until the next run.
alter table ga4_properties add column currency text;
