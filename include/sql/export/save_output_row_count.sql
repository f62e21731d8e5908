update export_follow_ups set row_count = %(row_count)s
where store_table = %(table)s and date = %(date)s and (row_count is null or %(overwrite)s)
