-- Makes the relations pending in full for one destination.
update redshift_tables set version = null where table_name = any(%(names)s) and destination = %(destination)s;
