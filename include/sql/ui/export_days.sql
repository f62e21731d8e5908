-- One row per date in the event store.
select date, provisional from export_days order by date;
