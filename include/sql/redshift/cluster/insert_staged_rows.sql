-- Columns are matched by name, because the target table may order them differently.
insert into {table} ({columns}) select {columns} from {staging_table};
