-- Executed before the first upload, so that the next run can delete the objects of a killed run.
insert into redshift_staged (bucket, folder) values (%(bucket)s, %(prefix)s);
