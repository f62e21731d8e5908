-- Grain: one row per warehouse table that holds a query's results and still exists.
select table_name, layout from export_layouts where to_regclass(quote_ident(table_name)) is not null order by 1
