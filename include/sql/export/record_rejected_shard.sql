update export_days set rejected_version = %(version)s where date = %(date)s
