-- TRUNCATE is not used, because Redshift commits it implicitly.
delete from {table} where {date_condition};
