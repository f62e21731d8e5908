-- Replace the table's only row with the name of the last applied migration.
with previous_version as (delete from webfunnel_version)
insert into webfunnel_version (version_num) values (%(version)s);
