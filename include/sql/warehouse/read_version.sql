-- One row: the name of the last applied migration.
select version_num from webfunnel_version;
