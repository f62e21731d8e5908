-- One row per segment of a cohort report, the largest first.
select {segment_label} as segment
from {table}
where property_id = {property_id} and {period} = 0
group by 1
order by sum({users}::numeric) desc nulls last, 1
limit {max_segments};
