-- The rows of the selected dates, in date order, which lets a columnar destination skip blocks by date.
select {expressions} from {table} where {date_condition} {order_clause};
