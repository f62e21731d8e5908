-- The table holds one row. Existing warehouses have this definition, so a migration's name has at most 32 characters.
create table if not exists webfunnel_version (
    version_num varchar(32) not null,
    constraint webfunnel_version_pkc primary key (version_num)
);
