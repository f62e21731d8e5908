-- One row per value, the most common first.
select rank, value, count, sum, transactions
from analysis_top_values
where analysis = %(analysis)s
order by rank
limit %(limit)s;
