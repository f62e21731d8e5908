delete from {table} where date = {date}
