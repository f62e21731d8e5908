-- Deletes the load state of dropped tables, so that the next run recreates them with their history.
delete from load_ledger
where kind = %(kind)s
    and item in (
        select item
        from (select distinct item from load_ledger where kind = %(kind)s) as items
        where to_regclass(quote_ident(split_part(item, ' ', 1))) is null
    );
