-- One row: whether the table's key is a constraint, which indexes whole values.
select exists (
    select from pg_constraint where conrelid = to_regclass(quote_ident({name})) and conname = ({name} || '__key')::name
);
