-- One row per cohort and period of one segment of a cohort report.
select {cohort}, {period}, {users}::numeric::bigint, provisional
from {table}
where property_id = {property_id} and {segment_label} = {segment} and {users} is not null;
