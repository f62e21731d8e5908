-- Deletes an item's load state before the first date of its history.
delete from load_ledger where kind = %(kind)s and item = %(item)s and date < %(first_date)s;
