-- The rows of the selected dates, in the CSV format that Redshift's COPY reads.
copy (select {expressions} from {table} where {date_condition}) to stdout with (format csv, null {null_marker});
