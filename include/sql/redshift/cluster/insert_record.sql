-- Executed in the same transaction as the change that the record describes.
insert into {records_table} (name, owner, layout, version) values (%s, %s, %s, %s);
