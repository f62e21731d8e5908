-- Makes the listed dates pending.
delete from load_ledger where kind = %(kind)s and item = %(item)s and date = any(%(dates)s);
