-- Makes every date of an emptied table pending again, on every property or account.
update load_ledger
set definition = '', outcome = 'unavailable'
where kind = %(kind)s and split_part(item, ' ', 1) = %(name)s;
