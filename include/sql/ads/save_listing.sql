-- Cache the accounts that one configured customer id resolves to.
insert into ads_listings (listing, accounts, read_at) values (%(listing)s, %(accounts)s, %(now)s)
on conflict (listing) do update set accounts = excluded.accounts, read_at = excluded.read_at;
