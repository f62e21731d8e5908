-- One row per published table or view: its owner id, its column types as JSON, and its published version.
create table {records_table} (name varchar(127), owner varchar(64), layout varchar(65535), version varchar(64));
