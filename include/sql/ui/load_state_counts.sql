-- One row per date, and one per item: the count of load state entries, under the item's definition if it has one.
select
    date,
    items.item_number,
    count(*) as entry_count,
    count(*) filter (where outcome = 'unavailable') as unavailable_count,
    bool_or(doubts && '{provisional,still_converting}') as provisional
from unnest(%(kinds)s::text[], %(items)s::text[], %(definition_hashes)s::text[], %(start_dates)s::date[])
    with ordinality as items (kind, item, definition, start, item_number)
join load_ledger as state using (kind, item)
where date between %(first)s and %(last)s and date >= items.start
    and (items.definition is null or state.definition = items.definition)
group by grouping sets (date, items.item_number);
