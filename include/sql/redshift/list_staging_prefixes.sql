-- One row per prefix of the bucket that may contain staged objects.
select folder as prefix from redshift_staged where bucket = %(bucket)s;
