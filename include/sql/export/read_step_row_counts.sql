select date, row_count from export_follow_ups where name = %(name)s
