-- The lock waits for open writers, so the initial whole-table change covers every earlier write.
lock table {table} in share row exclusive mode;
drop trigger if exists redshift_insert on {table};
drop trigger if exists redshift_update on {table};
drop trigger if exists redshift_delete on {table};
drop trigger if exists redshift_truncate on {table};

create trigger redshift_insert after insert on {table}
referencing new table as new_rows for each statement execute function note_redshift_due();
create trigger redshift_update after update on {table}
referencing old table as old_rows new table as new_rows for each statement execute function note_redshift_due();
create trigger redshift_delete after delete on {table}
referencing old table as old_rows for each statement execute function note_redshift_due();
create trigger redshift_truncate after truncate on {table}
for each statement execute function note_redshift_due();

insert into redshift_due (table_name) values ({name});
