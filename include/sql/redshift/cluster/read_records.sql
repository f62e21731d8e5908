-- One row per published table or view.
select name, owner, layout, version from {records_table};
