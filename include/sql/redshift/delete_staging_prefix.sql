-- Executed after every S3 object under the prefix has been deleted.
delete from redshift_staged where bucket = %(bucket)s and folder = %(prefix)s;
