-- Followed by insert_record.sql, because Redshift has no upsert.
delete from {records_table} where name = %s;
