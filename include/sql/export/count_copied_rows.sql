select date, count(*) from {table} where date = any({dates}::date[]) group by date
