-- One row, if webfunnel created the table and it still exists.
select layout from {layouts} where table_name = {name} and to_regclass(quote_ident(table_name)) is not null;
