-- One row: the sums of some columns over the rows that match a condition.
select {sums} from {table} as stored where {row_condition};
