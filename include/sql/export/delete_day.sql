with steps as (delete from export_follow_ups where date = %(date)s)
delete from export_days where date = %(date)s
