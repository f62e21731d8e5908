-- One row: the maximum length in bytes of each text column on the selected dates.
select {lengths} from {table} where {date_condition};
