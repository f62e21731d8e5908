-- One row per account in the latest listing of each configured id. An id that was never listed represents itself.
select
    configured_id,
    coalesce(account ->> 'customer_id', configured_id) as customer_id,
    coalesce(account ->> 'name', (select name from ads_accounts where customer_id = configured_id)) as name
from unnest(%(configured_ids)s::text[]) as configured_id
left join lateral jsonb_array_elements((
    select accounts from ads_listings
    where listing::jsonb ->> 'customer_id' = configured_id
    order by read_at desc
    limit 1
)) as account on true;
