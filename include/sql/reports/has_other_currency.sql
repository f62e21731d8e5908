-- One row: whether the property has a row in another currency.
select exists (select from {table} where property_id = {property_id} and currency <> {currency});
